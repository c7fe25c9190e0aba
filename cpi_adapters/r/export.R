# Exports a forest from ranger, randomForest or party::cforest for cpi-engine. It needs the package jsonlite.
#
#   source("export.R")
#   cpi_export(forest, "forest.json", data = training_data)
#
# model         A fitted forest. Fit ranger and randomForest with keep.inbag = TRUE.
# path          The JSON file to write.
# data          The data frame that it was fitted on. A cforest holds its own.
# y             For ranger: the response, if it was given as y = ... or by a formula held in a variable that transforms it.
# csv           Whether to write the rows that the forest saw beside it, here as forest-data.csv.
# mincriterion  For a cforest: as in varimp(), a split with a lower criterion is a leaf.
cpi_export <- function(model, path = "forest.json", data = NULL, y = NULL, csv = !is.null(data), mincriterion = 0) {
  if (!grepl("0.30000000000000004", jsonlite::toJSON(0.1 + 0.2, digits = I(17)), fixed = TRUE)) {
    stop("This jsonlite writes only 15 digits, which can move rows to other leaves. Install jsonlite 1.8.5 or later.")
  }
  if (!is.null(data)) data <- as.data.frame(if (inherits(data, "Matrix")) as.matrix(data) else data)
  found <- if (inherits(model, "ranger")) {
    .cpi_ranger(model, data, y, parent.frame())
  } else if (inherits(model, "randomForest")) {
    .cpi_random_forest(model, data)
  } else if (inherits(model, "RandomForest")) {
    .cpi_cforest(model, mincriterion)
  } else {
    stop("cpi_export takes a forest from ranger, randomForest or party::cforest, not a ", class(model)[1], ".")
  }
  if (csv && is.null(found$data)) stop("Pass the training data as data = ...")
  if (!isS4(model) && is.null(model[["inbag"]]) && is.null(model[["inbag.counts"]])) {
    warning("The forest has no bags, so only rows that it never saw can be scored. For out-of-bag rows, refit it with ",
            "keep.inbag = TRUE.", call. = FALSE)
  }
  .cpi_write(jsonlite::toJSON(found$forest, digits = I(17), auto_unbox = TRUE, force = TRUE), path)
  if (!csv) return(invisible(path))
  data_path <- paste0(tools::file_path_sans_ext(path), "-data.csv")
  .cpi_write(.cpi_csv(found$data), data_path)
  invisible(c(path, data_path))
}

.cpi_write <- function(lines, path) {
  draft <- tempfile(tmpdir = dirname(path))
  on.exit(unlink(draft))
  writeLines(enc2utf8(as.character(lines)), draft, useBytes = TRUE)
  if (!file.rename(draft, path)) stop("Cannot write ", path)
}

# write.csv keeps 15 digits, and cannot tell the label "NA" from a missing value.
.cpi_csv <- function(data) {
  quoted <- function(text) paste0('"', gsub('"', '""', enc2utf8(as.character(text)), fixed = TRUE), '"')
  cells <- lapply(data, function(column) {
    if (is.factor(column)) levels(column)[is.na(levels(column))] <- "<NA>"
    is_label <- is.factor(column) || is.character(column)
    missing <- if (is_label && "" %in% c(levels(column), as.character(column))) "NA" else ""
    ifelse(is.na(column), missing, if (is_label) quoted(column) else sprintf("%.17g", as.numeric(column)))
  })
  c(paste(quoted(names(data)), collapse = ","), do.call(paste, c(unname(cells), sep = ",")))
}

# The model's columns, also those that its formula made, such as I(x^2) and a:b.
.cpi_inputs <- function(data, names, functions) {
  if (!any(names %in% names(data)) && identical(names, as.character(seq_along(data)))) return(setNames(data, names))
  # Only between terms does a colon multiply. Inside a call, as in cut(w, 0:10), it is R's own.
  evaluate <- function(term) {
    if (is.call(term) && identical(term[[1]], as.name(":"))) return(evaluate(term[[2]]) * evaluate(term[[3]]))
    if (is.name(term) && !as.character(term) %in% names(data)) stop("it is not among the columns")
    eval(term, data, functions)
  }
  column <- function(name) {
    if (name %in% names(data)) return(data[[name]])
    lacking <- function(error) {
      stop("data has no column ", name, " (", conditionMessage(error), "). Pass what the forest was fitted on.", call. = FALSE)
    }
    made <- tryCatch(evaluate(str2lang(name)), error = lacking)
    if (is.factor(made)) made else as.numeric(made)
  }
  data.frame(sapply(names, column, simplify = FALSE), check.names = FALSE)
}

# `written` is the response as the formula has it.
.cpi_outcome <- function(y, written, taken) {
  if (inherits(y, "Surv") && attr(y, "type") != "right") stop("Only right-censored times are supported.")
  if (NCOL(y) == 2) {
    parts <- if (is.call(written) && inherits(y, "Surv")) as.list(match.call(survival::Surv, written))[-1][1:2] else list(NULL, NULL)
    name <- function(part, otherwise) if (length(all.vars(part))) tail(all.vars(part), 1) else otherwise
    outcome <- setNames(as.data.frame(unclass(as.matrix(y))[, 1:2]), mapply(name, parts, c("time", "status")))
  } else {
    outcome <- setNames(data.frame(unname(y)), if (is.call(written)) deparse1(written) else as.character(written))
  }
  setNames(outcome, make.unique(c(taken, names(outcome)))[-seq_along(taken)])
}

.cpi_forest <- function(package, inputs, outcome, trees, ...) {
  describe <- function(name, x) list(name = name, levels = levels(x), ordered = is.ordered(x))
  list(
    format = "cpi-r-forest", format_version = 1, package = package,
    features = unname(Map(describe, names(inputs), inputs)),
    target = list(names = names(outcome), classes = levels(outcome[[1]])),
    y = unname(lapply(outcome, as.numeric)), trees = trees, ...
  )
}

.cpi_ranger <- function(model, data, y, caller) {
  stored <- c(model$dependent.variable.name, model$status.variable.name)
  # Only a formula that is spelt out in the call is safe to read. A variable may have changed since.
  formula <- Find(function(part) is.call(part) && identical(part[[1]], as.name("~")) && length(part) == 3, as.list(model$call)[-1])
  written <- if (is.null(formula)) c(stored, "y")[1] else formula[[2]]
  if (is.null(data)) {
    # ranger calls log(y) just y.
    if (model$treetype == "Regression" && is.call(written)) model$dependent.variable.name <- deparse1(written)
    return(list(forest = model))
  }
  inputs <- .cpi_inputs(data, model$forest$independent.variable.names, caller)
  if (is.null(y) && !is.null(formula)) y <- tryCatch(eval(written, data, caller), error = function(error) NULL)
  if (is.null(y) && !(length(stored) && all(stored %in% names(data)))) stop("Pass the response as y = ...")
  outcome <- if (is.null(y)) data[stored] else .cpi_outcome(y, written, names(inputs))
  model[c("dependent.variable.name", "status.variable.name")[seq_along(outcome)]] <- as.list(names(outcome))
  table <- cbind(inputs, outcome)
  if (nrow(table) > model$num.samples) table <- na.omit(table)
  if (nrow(table) != model$num.samples) stop("The forest saw ", model$num.samples, " rows. Pass exactly those as data.")
  if (is.null(model$forest$covariate.levels)) {
    model$forest$covariate.levels <- lapply(inputs, function(x) levels(if (is.character(x)) factor(x) else x))
  }
  list(forest = model, data = table)
}

# A randomForest's columns without rows. It keeps no labels for text, nor for a formula's ordered factors.
.cpi_empty_inputs <- function(model) {
  forest <- model$forest
  if (any(attr(model$terms, "dataClasses")[-1] %in% c("ordered", "character"))) {
    stop("randomForest does not keep the labels of ordered factors or text. Pass the training data as data = ...")
  }
  if (is.null(model$terms) && !is.null(names(forest$xlevels))) {
    warning("If x had columns of text, the forest has lost their labels. Pass x as data = ...", call. = FALSE)
  }
  column <- function(labels, n) if (is.character(labels)) factor(NULL, labels, ordered = n == 1 && length(labels) > 1)
  Map(column, forest$xlevels[seq_along(forest$ncat)], forest$ncat)
}

# A randomForest's columns as it saw them. Its own order of the levels counts, since the data's may have changed.
.cpi_seen_inputs <- function(model, data, names) {
  rows <- if (is.null(model$terms)) seq_len(nrow(data)) else match(names(model$y), rownames(data))
  if (length(rows) != length(model$y) || anyNA(rows)) stop("data is not what the forest was fitted on.")
  filled <- function(x) if (anyNA(x) && (is.numeric(x) || is.factor(x))) randomForest::na.roughfix(data.frame(x))$x else x
  data <- data[rows, , drop = FALSE]
  used <- names(data) %in% all.vars(model$terms)
  data[used] <- lapply(data[used], filled)
  column <- function(x, labels, name) {
    if (!is.character(labels)) return(if (is.character(x)) factor(x) else x)
    if (!all(as.character(x) %in% labels)) stop("The column ", name, " holds labels that the forest never saw.", call. = FALSE)
    factor(x, labels, exclude = NULL, ordered = is.ordered(x))
  }
  functions <- if (is.null(model$terms)) globalenv() else environment(model$terms)
  Map(column, .cpi_inputs(data, names, functions), model$forest$xlevels[seq_along(names)], names)
}

.cpi_random_forest <- function(model, data) {
  forest <- model$forest
  if (model$type == "unsupervised" || is.null(forest)) stop("Fit it with a response and keep.forest = TRUE.")
  names <- rownames(model$importance)
  inputs <- setNames(if (is.null(data)) .cpi_empty_inputs(model) else .cpi_seen_inputs(model, data, names), names)
  tree <- function(t) {
    nodes <- seq_len(forest$ndbigtree[t])
    split <- forest$nodestatus[nodes, t] != -1
    children <- if (model$type == "regression") {
      cbind(forest$leftDaughter[nodes, t], forest$rightDaughter[nodes, t])
    } else {
      matrix(forest$treemap[nodes, , t], ncol = 2)
    }
    feature <- pmax(forest$bestvar[nodes, t], 1)
    point <- forest$xbestsplit[nodes, t]
    by_mask <- which(split & forest$ncat[feature] > 1)
    list(
      left = children[, 1] * split, right = children[, 2] * split, feature = feature, threshold = point,
      set_nodes = by_mask, sets = lapply(point[by_mask], function(mask) which(floor(mask / 2^(0:52)) %% 2 == 1)),
      value = forest$nodepred[nodes, t], in_bag = if (!is.null(model$inbag)) unname(model$inbag[, t])
    )
  }
  outcome <- .cpi_outcome(model$y, if (is.null(model$terms)) "y" else model$terms[[2]], names)
  # combine() drops the errors, and leaves predictions that are no longer those of the trees.
  predicted <- if (!is.null(model$err.rate)) {
    unname(unclass(model$votes / rowSums(model$votes)))
  } else if (!is.null(model$mse) && is.null(model$coefs)) {
    as.vector(model$predicted)
  }
  list(
    forest = .cpi_forest("randomForest", inputs, outcome, lapply(seq_len(forest$ntree), tree),
                         oob_prediction = predicted, refuses_missing = TRUE, bias_corrected = !is.null(model$coefs)),
    data = if (!is.null(data)) cbind(data.frame(inputs, check.names = FALSE), outcome)
  )
}

.cpi_cforest <- function(model, mincriterion) {
  if (length(model@responses@variables) != 1) stop("Only a cforest with one response is supported.")
  inputs <- model@data@get("input")
  response <- model@data@get("response")
  written <- tryCatch(str2lang(names(response)), error = function(error) names(response))
  outcome <- .cpi_outcome(response[[1]], written, names(inputs))
  # get_where fails on a forest for exactly 0.
  where <- model@get_where(mincriterion = mincriterion - .Machine$double.xmin)
  surrogates <- FALSE
  # A node is a list: 1 id, 3 tests, 4 whether it is a leaf, 5 split, 6 surrogates, 7 prediction, 8 and 9 children,
  # 10 weight. A split is: 1 feature, 2 whether it is by order, 3 the point or a 0 or 1 for each level.
  is_leaf <- function(node) node[[4]] || node[[3]][[3]] < mincriterion
  flatten <- function(node) c(list(node), if (!is_leaf(node)) c(flatten(node[[8]]), flatten(node[[9]])))
  tree <- function(t) {
    nodes <- flatten(model@ensemble[[t]])
    ids <- sapply(nodes, `[[`, 1)
    at_splits <- function(read) sapply(nodes, function(node) if (is_leaf(node)) 0 else read(node))
    by_set <- which(at_splits(function(node) !node[[5]][[2]]) == 1)
    if (any(at_splits(function(node) length(node[[6]])) > 0)) surrogates <<- TRUE
    list(
      left = at_splits(function(node) match(node[[8]][[1]], ids)),
      right = at_splits(function(node) match(node[[9]][[1]], ids)),
      feature = at_splits(function(node) node[[5]][[1]]), threshold = at_splits(function(node) node[[5]][[3]][1]),
      set_nodes = by_set, sets = lapply(nodes[by_set], function(node) which(node[[5]][[3]] == 1)),
      missing_left = at_splits(function(node) node[[8]][[10]] > node[[9]][[10]]),
      value = do.call(rbind, lapply(nodes, `[[`, 7)), weight = sapply(nodes, `[[`, 10), ids = ids,
      in_bag = model@weights[[t]], leaf_of_row = match(where[[t]], ids)
    )
  }
  trees <- lapply(seq_along(model@ensemble), tree)
  list(forest = .cpi_forest("party", inputs, outcome, trees, refuses_missing = surrogates), data = cbind(inputs, outcome))
}
