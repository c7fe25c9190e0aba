# partykit's forests through the export script, with what R itself computes for them.
# Usage: Rscript partykit.R FOLDER EXPORT_SCRIPT
suppressMessages({library(partykit); library(survival)})
source(commandArgs(trailingOnly = TRUE)[2])
setwd(commandArgs(trailingOnly = TRUE)[1])
set.seed(1)
n <- 90
x <- data.frame(size = rnorm(n), soil = factor(sample(c("b", "a"), n, TRUE)), grade = ordered(sample(4, n, TRUE)))
signal <- x$size + 2 * (x$soil == "a") + as.integer(x$grade) + rnorm(n, sd = 0.3)
case <- function(name, formula, data, type) {
  model <- cforest(formula, data, ntree = 3, mtry = 2, minsplit = 8, minbucket = 3)
  dir.create(name, showWarnings = FALSE)
  cpi_export(model, file.path(name, "forest.json"), csv = TRUE)
  expected <- list(leaves = lapply(predict(model, type = "node"), unname), bags = model$weights)
  if (!is.null(type)) expected$forest <- unname(predict(model, x, type = type))
  jsonlite::write_json(expected, file.path(name, "expected.json"), digits = I(17))
}
case("partykit_numbers", y ~ ., cbind(x, y = signal), "response")
case("partykit_classes", y ~ ., cbind(x, y = cut(signal, 3, labels = c("c", "a", "b"))), "prob")
case("partykit_survival", Surv(days, dead) ~ ., cbind(x, days = ceiling(rexp(n, exp(signal) / 5000)), dead = rbinom(n, 1, 0.7)), NULL)
