# Small forests as users save them, each with its export and with what R itself says of it.
# Usage: Rscript saved.R FOLDER EXPORT_SCRIPT [samples]
suppressMessages({library(caret); library(mlr3); library(mlr3learners); library(parsnip); library(randomForest); library(ranger); library(workflows)})
source(commandArgs(trailingOnly = TRUE)[2])
setwd(commandArgs(trailingOnly = TRUE)[1])
# caret stores its own functions in a model, and the samples in this folder go without them.
saveRDS <- function(model, ...) {
  if (inherits(model, "train") && "samples" %in% commandArgs()) model$modelInfo <- model$control$summaryFunction <- NULL
  base::saveRDS(model, ...)
}
set.seed(1)
n <- 80
x <- data.frame(
  size = rnorm(n),
  soil = factor(sample(c("sand", "peat: bog", "\u00e9"), n, TRUE), levels = c("sand", "\u00e9", "peat: bog")),
  grade = factor(sample(c("low", "mid", "high"), n, TRUE), levels = c("low", "mid", "high"), ordered = TRUE),
  sunny = runif(n) < 0.5, town = sample(c("b", "A", "c"), n, TRUE), age = runif(n, 1, 9),
  day = as.Date("2020-01-01") + sample(900, n), hour = as.POSIXct("2020-01-01", tz = "UTC") + 3600 * sample(900, n)
)
d <- cbind(x, y = x$size + (x$soil == "sand") + as.integer(x$grade) + x$sunny + rnorm(n, sd = 0.5))
classes <- transform(d, y = cut(y, quantile(y, 0:3 / 3), c("c", "a", "b"), include.lowest = TRUE))
lives <- cbind(x, days = ceiling(rexp(n, exp(d$y / 2) / 500)), dead = rbinom(n, 1, 0.7))
table <- cbind(d, class = classes$y, lives[c("days", "dead")])
writeLines(.cpi_csv(transform(table, day = format(day), hour = format(hour, "%F %T"))), "data.csv", useBytes = TRUE)

# `grow` is run twice under one seed, and the second forest keeps its bags. `seen` gives the forest's own columns.
case <- function(name, grow, engine = identity, seen = function(model) x, data = d, keep = FALSE) {
  set.seed(7); model <- eval(do.call(substitute, list(substitute(grow), list(BAGS = keep))), globalenv())
  set.seed(7); twin <- eval(do.call(substitute, list(substitute(grow), list(BAGS = TRUE))), globalenv())
  saveRDS(model, paste0(name, ".rds"), compress = "xz")
  cpi_export(twin, paste0(name, ".json"), data = data, csv = FALSE)
  forest <- engine(twin)
  expected <- if (inherits(forest, "ranger")) {
    list(leaves = predict(forest, seen(twin), type = "terminalNodes")$predictions, bags = forest$inbag.counts)
  } else {
    list(leaves = attr(predict(forest, seen(twin), nodes = TRUE), "nodes") - 1, bags = t(forest$inbag))
  }
  jsonlite::write_json(lapply(expected, unname), paste0(name, "-expected.json"))
}
case("ranger", ranger(y ~ ., d, num.trees = 4, seed = 123456789, keep.inbag = BAGS))
case("ranger_after_set_seed", ranger(y ~ ., d, num.trees = 4, respect.unordered.factors = "partition", keep.inbag = BAGS))
case("ranger_subsample", ranger(y ~ ., d, num.trees = 4, replace = FALSE, sample.fraction = 0.7, seed = 5, keep.inbag = BAGS))
case("ranger_votes", ranger(y ~ ., classes, num.trees = 6, seed = 5, keep.inbag = BAGS), data = classes)
case("ranger_probability", ranger(y ~ ., classes, num.trees = 4, probability = TRUE, keep.inbag = BAGS), data = classes)
case("ranger_survival", ranger(survival::Surv(days, dead) ~ ., lives, num.trees = 2, seed = 5, keep.inbag = BAGS), data = lives)
case("randomForest", randomForest(y ~ size + soil + sunny + day + hour, d, ntree = 4, keep.inbag = BAGS), keep = TRUE)
case("randomForest_classes", randomForest(y ~ size + soil, classes, ntree = 4, keep.inbag = BAGS), data = classes, keep = TRUE)

dummies <- function(model) as.data.frame(model.matrix(delete.response(model$terms), x))
final <- function(model) model$finalModel
grid <- data.frame(mtry = 5, splitrule = "variance", min.node.size = 3)
folds <- trainControl("cv", 2)
case("caret", train(y ~ . - age + log(age + 1), d, method = "ranger", num.trees = 6, trControl = folds, tuneGrid = grid, keep.inbag = BAGS), final, dummies)
case("caret_xy", train(x, d$y, method = "ranger", num.trees = 4, trControl = folds, tuneGrid = grid, keep.inbag = BAGS), final)
case("caret_rf", train(y ~ ., classes, method = "rf", ntree = 6, trControl = folds, tuneGrid = grid[1], keep.inbag = BAGS), final, dummies, classes, TRUE)

spec <- function(engine, mode = "regression", ...) set_engine(rand_forest(mode, trees = 4), engine, ...)
case("parsnip", fit(spec("ranger", keep.inbag = BAGS), y ~ ., d), extract_fit_engine)
case("parsnip_rf", fit(spec("randomForest", keep.inbag = BAGS), y ~ ., d), extract_fit_engine, keep = TRUE)
forged <- function(model) hardhat::forge(x, extract_mold(model)$blueprint)$predictors
case("workflow", fit(workflow(y ~ ., spec("ranger", "classification", keep.inbag = BAGS)), classes), extract_fit_engine, forged, classes)
case("workflow_variables", fit(add_variables(workflow(spec = spec("ranger", keep.inbag = BAGS)), y, names(x)), d), extract_fit_engine, forged)
task <- as_task_regr(d[setdiff(names(d), c("day", "hour"))], target = "y")
case("mlr3", lrn("regr.ranger", num.trees = 4, seed = 987654321, keep.inbag = BAGS)$train(task), function(model) model$model$model)

# Files that are refused, or that need a choice.
steps <- recipes::step_normalize(recipes::recipe(y ~ size + age, d), size)
saveRDS(fit(workflow(steps, spec("ranger")), d), "recipe.rds", compress = "xz")
saveRDS(train(y ~ size + age, d, method = "rf", ntree = 2, preProcess = "scale", trControl = trainControl("none"), tuneGrid = data.frame(mtry = 1)), "preprocess.rds")
saveRDS(train(y ~ poly(size, 2), d, method = "rf", ntree = 2, trControl = trainControl("none"), tuneGrid = data.frame(mtry = 1)), "poly.rds")
saveRDS(randomForest(y ~ size + grade, d, ntree = 2, keep.inbag = TRUE), "labels_lost.rds")
saveRDS(randomForest(y ~ size, d, ntree = 2), "no_bags.rds", compress = FALSE)
saveRDS(lm(y ~ size, d), "lm.rds", compress = "bzip2")
one <- readRDS("ranger.rds")
more <- list(fits = list(b = readRDS("randomForest.rds")), note = "text")
save(one, more, file = "workspace.RData")
