# Small forests through the export script, with what R itself computes for them.
# Usage: Rscript exported.R FOLDER EXPORT_SCRIPT [quick]
suppressMessages({library(party); library(randomForest); library(ranger); library(survival)})
folder <- commandArgs(trailingOnly = TRUE)[1]
source(commandArgs(trailingOnly = TRUE)[2])
set.seed(1)
n <- 70
x <- data.frame(
  size = rnorm(n),
  soil = factor(sample(c("NA", "10", "9", "\u00e9"), n, TRUE), levels = c("unused", "\u00e9", "9", "NA", "10")),
  grade = factor(sample(c("low", "mid", "high"), n, TRUE), levels = c("low", "mid", "high"), ordered = TRUE),
  sunny = runif(n) < 0.5
)
x$near <- x$size + as.integer(x$grade) + rnorm(n)
signal <- x$size + as.integer(x$soil) %% 2 + as.integer(x$grade) + x$sunny + rnorm(n, sd = 0.3)
three <- factor(cut(signal, 3, labels = c("c", "a", "b")), levels = c("b", "a", "c"))
lives <- cbind(x, days = ceiling(rexp(n, exp(signal / 2) / 200)), dead = 1 + (runif(n) < 0.7))
gaps <- x
gaps$size[runif(n) < 0.2] <- NA
gaps$soil[runif(n) < 0.2] <- NA

save_case <- function(name, model, expected, ...) {
  path <- file.path(folder, name)
  dir.create(path, recursive = TRUE, showWarnings = FALSE)
  cpi_export(model, file.path(path, "forest.json"), csv = TRUE, ...)
  jsonlite::write_json(expected, file.path(path, "expected.json"), digits = I(17), auto_unbox = TRUE)
}

# `predictions` are trees by rows, and then by outputs if there are several.
by_tree <- function(matrix) lapply(seq_len(ncol(matrix)), function(t) unname(matrix[, t]))
random_forest <- function(name, model, data, seen = data) {
  trees <- predict(model, seen, predict.all = TRUE)$individual
  whole <- unname(unclass(predict(model, seen, type = if (model$type == "regression") "response" else "prob")))
  save_case(paste0("randomForest_", name), model, list(predictions = by_tree(trees), forest = whole), data = data)
}
grow <- function(...) randomForest(..., ntree = 3, keep.inbag = TRUE)
random_forest("numbers", grow(log(y) ~ ., data = cbind(x, y = signal + 5)), cbind(x, y = signal + 5))
random_forest("classes", grow(x, three, classwt = c(3, 1, 1)), x)
random_forest("omitted", grow(y ~ ., data = cbind(gaps, y = three), na.action = na.omit), gaps, na.omit(gaps))
random_forest("imputed", grow(y ~ ., data = cbind(gaps, y = signal)[-4], na.action = na.roughfix), gaps, na.roughfix(gaps[-4]))
many <- transform(x, soil = factor(c(1:53, sample(53, n - 53, TRUE))), grade = as.character(grade))
random_forest("53_levels", grow(y ~ ., data = cbind(many, y = signal)), many)
random_forest("combined", combine(grow(x, three), grow(x, three)), x)

small <- function(...) cforest_unbiased(ntree = 3, mtry = 3, minsplit = 8, minbucket = 3, ...)
party_forest <- function(name, model, mincriterion = 0) {
  inputs <- initVariableFrame(model@data@get("input"), trafo = NULL)
  trees <- lapply(model@ensemble, function(tree) do.call(rbind, party:::.R_predict(tree, inputs, mincriterion, -1L)))
  expected <- list(predictions = trees, leaves = lapply(model@ensemble, party:::.R_get_nodeID, inputs, mincriterion))
  if (mincriterion == 0) expected$forest <- unname(do.call(rbind, treeresponse(model)))
  save_case(paste0("cforest_", name), model, expected, mincriterion = mincriterion)
}
party_forest("numbers", cforest(y ~ ., cbind(x, y = signal), controls = small()))
party_forest("pruned", cforest(y ~ ., cbind(x, y = signal), controls = small()), mincriterion = 0.9)
party_forest("classes", cforest(y ~ ., cbind(x, y = three), controls = small()))
party_forest("ordinal", cforest(y ~ ., cbind(x, y = as.ordered(three)), controls = cforest_classical(ntree = 3, mtry = 3)))
party_forest("missing", cforest(y ~ ., cbind(gaps, y = signal), controls = small()))
save_case("surrogates", cforest(y ~ ., cbind(gaps[-2], y = signal), controls = small(maxsurrogate = 1)), list())

times <- sort(unique(lives$days))
model <- cforest(Surv(days, dead) ~ ., lives, controls = cforest_unbiased(ntree = 1, mtry = 3))
curves <- sapply(treeresponse(model), function(curve) stepfun(curve$time, c(1, curve$surv))(times))
save_case("cforest_survival", model, list(predictions = list(round(t(curves), 12))))
model <- ranger(Surv(days, dead == 2) ~ ., lives, num.trees = 2, min.node.size = 25, keep.inbag = TRUE, seed = 1)
curves <- predict(model, lives, predict.all = TRUE)$survival
expected <- list(predictions = round(aperm(curves, c(3, 1, 2)), 12), forest = round(predict(model, lives)$survival, 12))
save_case("exported_ranger_survival", model, expected, data = lives)
data <- cbind(gaps, y = signal + 5)
model <- ranger(log(y) ~ ., data, num.trees = 3, keep.inbag = TRUE, na.action = "na.omit", seed = 1)
trees <- predict(model, na.omit(data), predict.all = TRUE)$predictions
save_case("exported_ranger_omitted", model, list(predictions = by_tree(trees)), data = data)

data <- transform(gaps[-1], soil = addNA(soil), grade = factor(grade, labels = c("", "None", "high")), y = signal)
in_function <- function(formula, ...) ranger(formula, data, num.trees = 3, keep.inbag = TRUE, seed = 1, ...)
ranger_case <- function(name, model, data, ...) {
  trees <- predict(model, data, predict.all = TRUE)$predictions
  save_case(paste0("exported_ranger_", name), model, list(predictions = by_tree(trees)), data = data, ...)
}
ranger_case("in_function", in_function(y ~ .), data)
ranger_case("x_and_y", ranger(x = x, y = signal, num.trees = 3, keep.inbag = TRUE, seed = 1), x, y = signal)

# party's conditioning sets, and the mean and standard error of its importance over independent runs.
varimp_case <- function(name, formula, data, ntree) {
  if ("quick" %in% commandArgs()) return(invisible())
  model <- cforest(formula, data, controls = cforest_unbiased(ntree = ntree, mtry = 2))
  inputs <- model@data@get("input")
  sets <- function(threshold) {
    sapply(names(inputs), function(name) I(party:::create_cond_list(TRUE, threshold, name, inputs)), simplify = FALSE)
  }
  runs <- function(...) {
    values <- sapply(1:12, function(run) varimp(model, ...))
    list(mean = rowMeans(values), se = apply(values, 1, sd) / sqrt(12))
  }
  expected <- list(sets = list("0.2" = sets(0.2), "0.95" = sets(0.95)), splitwise = runs(nperm = 10))
  save_case(paste0("varimp_", name), model, c(expected, list(conditional = runs(conditional = TRUE))))
}
varimp_case("reading_skills", score ~ ., readingSkills, 20)
varimp_case("airquality", Ozone ~ ., na.omit(airquality), 20)
varimp_case("mixed", y ~ ., cbind(droplevels(x[-4]), band = cut(x$near, 3), y = three), 8)

# With a y of 0 and 1, randomForest grows leaves that no row reaches.
data <- cbind(x, y = as.numeric(signal > median(signal)))
random_forest("ties", suppressWarnings(grow(y ~ ., data = data)), data)
random_forest("ties_grown", suppressWarnings(combine(grow(y ~ ., data = data), grow(y ~ ., data = data))), data)
data <- cbind(x[-3], k = sample(3, n, TRUE), y = signal)
model <- grow(y ~ . + factor(k), data = data)
random_forest("relevelled", model, transform(data, soil = relevel(soil, "10")), data)
data <- cbind(gaps[1:2], y = signal)
random_forest("imputed_terms", grow(y ~ . + I(size^2), data = data, na.action = na.roughfix), data, na.roughfix(data))

# tidymodels leaves one-sided formulas in the call.
model <- ranger(x = x, y = signal, num.trees = 3, keep.inbag = TRUE, seed = 1)
model$call$num.trees <- quote(~3)
stopifnot(inherits(try(cpi_export(model, tempfile(), x), silent = TRUE), "try-error"))
outcome <- data.frame(lives$days, lives$dead - 1)
model <- ranger(x = x, y = outcome, num.trees = 1, min.node.size = 40, keep.inbag = TRUE, seed = 1)
expected <- list(predictions = list(round(predict(model, x)$survival, 12)))
save_case("exported_ranger_two_columns", model, expected, data = x, y = outcome)
cpi_export(ranger(log(days) ~ size, lives, num.trees = 1), path <- tempfile())
stopifnot(jsonlite::read_json(path)$dependent.variable.name == "log(days)")
