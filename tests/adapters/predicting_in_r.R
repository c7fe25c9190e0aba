# Models whose prediction is more than the mean of trees on raw columns, each saved, exported, and asked about new rows.
# Usage: Rscript predicting_in_r.R FOLDER EXPORT_SCRIPT
suppressMessages({library(caret); library(mlr3); library(mlr3learners); library(parsnip); library(randomForest); library(workflows)})
source(commandArgs(trailingOnly = TRUE)[2])
setwd(commandArgs(trailingOnly = TRUE)[1])
set.seed(1)
rows <- function(n) {
  d <- data.frame(a = round(rnorm(n), 3), b = round(runif(n, 1, 5), 3), dose = sample(c(0.5, 2, 10, 1e5), n, TRUE),
                  wet = runif(n) < 0.5, soil = factor(sample(c("sand", "clay"), n, TRUE)))
  d$y <- round(d$a * log(d$dose) / 4 + d$b + d$wet + rnorm(n, 0, 0.5), 3)
  transform(d, class = cut(y, c(-Inf, 2.5, 4, Inf), c("low", "mid", "high")))
}
d <- rows(120)
new <- rows(60)
with_pi <- transform(d, pi = a)
new$pi <- new$a
write.csv(with_pi, "data.csv", row.names = FALSE)
write.csv(new, "new.csv", row.names = FALSE)

case <- function(name, model, data = d) {
  saveRDS(model, paste0(name, ".rds"), compress = FALSE)
  suppressWarnings(cpi_export(model, paste0(name, ".json"), data = data, csv = FALSE))
  asked <- new[names(data)]
  predicted <- if (inherits(model, "Learner")) model$predict_newdata(asked)$response else predict(model, asked)
  jsonlite::write_json(unname(if (is.data.frame(predicted)) predicted[[1]] else predicted), paste0(name, "-own.json"), digits = I(17))
}
spec <- function(engine = "ranger", mode = "regression", ...) set_engine(rand_forest(mode, trees = 11), engine, ...)
by_caret <- function(formula, data, ...) {
  train(formula, data, method = "rf", ntree = 11, trControl = trainControl("none"), tuneGrid = data.frame(mtry = 2), ...)
}
wrappers <- list(parsnip = function(formula, data) fit(spec(), formula, data), caret = by_caret,
                 workflow = function(formula, data) fit(workflow(formula, spec()), data))
formulas <- list(
  number_first = y ~ a + dose + factor(dose),
  factor_first = y ~ as.factor(dose) + log(dose) + I(a * dose) + soil,
  logical = y ~ a + factor(wet) + I(b * wet) + factor(dose),
  constants = y ~ log(b + 0.0001) + I(a / 100000) + I(a * 2L) + I(b^-2 - -0.5) + I(a * exp(1)) + I(b * 123456)
)
for (wrapper in names(wrappers)) {
  for (name in names(formulas)) case(paste(wrapper, name, sep = "_"), wrappers[[wrapper]](formulas[[name]], d))
  case(paste0(wrapper, "_pi"), wrappers[[wrapper]](y ~ b + I(pi * b), with_pi), with_pi)
}
case("caret_product", by_caret(y ~ factor(dose) + a:dose + I(b + 1L):soil + wet + factor(wet), d))
case("parsnip_circle", fit(spec(), y ~ a + sin(2 * pi * b), d))
case("bare_both", randomForest(y ~ a + dose + factor(dose), d, ntree = 11))
local({
  before <- options(scipen = 100)
  case("parsnip_scipen", fit(spec(), y ~ a + log(b + 0.0001), d))
  options(before)
})
case("bias", randomForest(y ~ a + b, d, ntree = 11, corr.bias = TRUE, keep.inbag = TRUE))

# No two classes can tie under these.
cutoff <- c(0.13, 0.58, 0.29 - 1e-3)
case("cutoff_bare", randomForest(class ~ a + b, d, ntree = 11, cutoff = cutoff))
case("cutoff_named", randomForest(class ~ a + b, d, ntree = 11, cutoff = setNames(cutoff, levels(d$class))[3:1]))
case("cutoff_caret", by_caret(class ~ a + b + soil, d, cutoff = cutoff))
case("cutoff_parsnip", fit(spec("randomForest", "classification", cutoff = !!cutoff), class ~ a + b, d))
case("cutoff_workflow", fit(workflow(class ~ a + b, spec("randomForest", "classification", cutoff = !!cutoff)), d))

columns <- c("a", "b", "dose", "soil")
quantiles <- function(levels, response = NULL) {
  learner <- lrn("regr.ranger", num.trees = 60, predict_type = "quantiles", keep.inbag = TRUE)
  learner$quantiles <- levels
  if (!is.null(response)) learner$quantile_response <- response
  learner$train(as_task_regr(d[c(columns, "y")], target = "y"))
}
case("quantile_one", quantiles(0.9))
case("quantile_several", quantiles(c(0.1, 0.25, 0.9), 0.25))
case("quantile_greatest", quantiles(1))
saveRDS(quantiles(c(0.1, 0.9)), "quantile_unchosen.rds")
# caret's "qrf" gives the median of one value in each leaf. With the leaves' means as these, it is that of the trees.
median_model <- by_caret(y ~ a + b + soil, d)
trees <- predict(median_model$finalModel, model.matrix(~ a + b + soil, new), predict.all = TRUE)$individual
median_model$finalModel$valuesNodes <- median_model$finalModel$forest$nodepred
class(median_model$finalModel) <- c("quantregForest", "randomForest")
case("median", median_model)
jsonlite::write_json(unname(apply(trees, 1, median)), "median-own.json", digits = I(17))
case("mlr3_classes", lrn("classif.ranger", num.trees = 11, predict_type = "prob")$train(as_task_classif(d[c(columns, "class")], target = "class")))

# One model beside objects of every other type, in each of R's formats.
model <- readRDS("cutoff_bare.rds")
frame <- new.env()
delayedAssign("later", stop("never run"), assign.env = frame)
frame$self <- frame
others <- list(frame, compiler::cmpfun(function(x, ...) if (x) sum(x + 1, function(y) y[1]) else x + 1), sum, `if`, mean, 1i,
               as.raw(0:255), expression(a), baseenv(), emptyenv(), as.environment("package:stats"), new("externalptr"),
               getClass("numeric"), c(NA, NaN, Inf, -Inf), c(NA, "", "a b\n\\?\"\u00e9"), NA, 1:9, as.character(1:3),
               (function(...) environment())(1, 2), as.call(c(quote(c), 1:5000)))
saved <- list(others, "a b\\?\u00e9" = model, second = model)
suppressWarnings({
  saveRDS(saved, "format_2.rds", version = 2)
  saveRDS(saved, "format_text.rds", ascii = TRUE)
  writeBin(serialize(saved, NULL, ascii = NA), "format_hexadecimal.rds")
  writeBin(serialize(saved, NULL, xdr = FALSE), "format_native.rds")
  save(list = names(saved)[-1], "others", envir = list2env(c(saved[-1], list(others = others))), file = "format_workspace.rds", ascii = TRUE)
})
