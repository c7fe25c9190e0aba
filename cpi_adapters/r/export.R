# Exports a forest from ranger, randomForest, party or partykit for cpi-engine. It needs the package jsonlite.
#
#   source("export.R")
#   cpi_export(forest, "forest.json", data = training_data)
#
# model         A fitted forest, or its model from caret, parsnip, workflows or mlr3. Fit ranger and randomForest with
#               keep.inbag = TRUE.
# path          The JSON file to write.
# data          The data frame that it was fitted on. A cforest and caret's model hold their own.
# y             The response, if it was given as y = ... or by a formula held in a variable that transforms it.
# csv           Whether to write the rows that the forest saw beside it, here as forest-data.csv.
# mincriterion  For party's cforest: as in varimp(), a split with a lower criterion is a leaf.
# raw           For a model around a forest: whether to score the raw columns, or else those that its formula made.
cpi_export <- function(model, path = "forest.json", data = NULL, y = NULL, csv = !is.null(data), mincriterion = 0,
                       raw = TRUE) {
  if (!grepl("0.30000000000000004", jsonlite::toJSON(0.1 + 0.2, digits = I(17)), fixed = TRUE)) {
    stop("This jsonlite writes only 15 digits, which can move rows to other leaves. Install jsonlite 1.8.5 or later.")
  }
  if (!is.null(data)) data <- as.data.frame(if (inherits(data, "Matrix")) as.matrix(data) else data)
  wrapper <- .cpi_unwrap(model)
  if (!is.null(wrapper)) model <- wrapper$fit
  found <- if (!is.null(wrapper)) {
    .cpi_wrapped(wrapper, data, y, raw)
  } else if (inherits(model, "ranger")) {
    .cpi_ranger(model, data, y, parent.frame())
  } else if (inherits(model, "randomForest")) {
    .cpi_random_forest(model, data)
  } else if (inherits(model, "RandomForest")) {
    .cpi_cforest(model, mincriterion)
  } else if (inherits(model, "cforest")) {
    .cpi_partykit(model)
  } else {
    stop("cpi_export takes a forest from ranger, randomForest, party or partykit, not a ", class(model)[1], ".")
  }
  if (csv && is.null(found$data)) stop("Pass the training data as data = ...")
  if (inherits(model, c("ranger", "randomForest"))) {
    if (is.null(wrapper) && !is.null(model[["xNames"]])) found$forest$cpi_from_caret <- TRUE
    if (is.null(model[["inbag"]]) && is.null(model[["inbag.counts"]])) {
      if (inherits(model, "ranger")) found$forest$cpi_sampling <- .cpi_sampling(model, wrapper)
      warning("The forest has no bags, which out-of-bag scoring needs. Refit it with keep.inbag = TRUE.",
              if (inherits(model, "ranger")) " Otherwise cpi-engine will try to draw them again from the seed.", call. = FALSE)
    }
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

# The forest inside a model of caret, parsnip, workflows or mlr3, and how its columns come from the raw ones.
.cpi_unwrap <- function(model) {
  refuse <- function(steps, forest, rows) {
    stop("The model works through ", steps, ", which cpi-engine cannot apply. Export the forest inside it, with the ",
         "columns that it sees:\n  cpi_export(", forest, ", data = ", rows, ")", call. = FALSE)
  }
  no_recipe <- function(recipe, ...) {
    if (length(recipe$steps)) refuse(paste0("a recipe (", toString(sapply(recipe$steps, function(step) class(step)[1])), ")"), ...)
  }
  frame <- function(terms, data, levels) model.frame(delete.response(terms), data, xlev = levels, na.action = na.pass)
  found <- if (inherits(model, "train")) {
    no_recipe(model[["recipe"]], "model$finalModel", "recipes::bake(model$recipe, your_data), y = your_y")
    methods <- setdiff(names(model$preProcess$method), c("ignore", "remove"))
    if (length(methods)) refuse(paste0("caret's preProcess (", toString(methods), ")"), "model$finalModel", "predict(model$preProcess, your_x), y = your_y")
    terms <- model[["terms"]]
    made <- function(data) model.matrix(delete.response(terms), frame(terms, data, model$xlevels), model$contrasts)
    roles <- model[["recipe"]]$var_info
    recipe_outcome <- if (!is.null(roles)) as.name(roles$variable[roles$role == "outcome"])
    list(fit = model$finalModel, terms = terms, response = if (is.null(terms)) recipe_outcome else terms[[2]], made = if (!is.null(terms)) made,
         levels = model$xlevels, contrasts = model$contrasts, rows = model$trainingData, arguments = model$dots,
         quantile = if (inherits(model$finalModel, "quantregForest")) 0.5,
         r_seed = if (is.list(model$control$seeds)) tail(model$control$seeds, 1)[[1]][1])
  } else if (inherits(model, "model_fit")) {
    terms <- model$preproc$terms
    list(fit = model$fit, terms = terms, response = terms[[2]], levels = model$preproc$xlevels,
         made = if (!is.null(terms)) function(data) frame(terms, data, model$preproc$xlevels))
  } else if (inherits(model, "workflow")) {
    mold <- model$pre$mold
    no_recipe(mold$blueprint$recipe, "workflows::extract_fit_engine(model)", "recipes::bake(workflows::extract_recipe(model), your_data), y = your_y")
    if (length(model$post$actions)) refuse("the workflow's postprocessing", "workflows::extract_fit_engine(model)", "your_data, y = your_y")
    list(fit = model$fit$fit$fit, terms = mold$blueprint$terms$predictors, response = as.name(names(mold$outcomes)[1]), y = mold$outcomes[[1]],
         made = function(data) hardhat::forge(data, mold$blueprint)$predictors, columns = mold$blueprint$ptypes$predictors)
  } else if (inherits(model, "AutoTuner")) {
    .cpi_unwrap(model$learner)
  } else if (inherits(model, "Learner")) {
    fit <- model$state$model
    list(fit = if (is.object(fit)) fit else fit$model, response = as.name(model$state$train_task$target_names), arguments = model$state$param_vals,
         quantile = if (model$predict_type == "quantiles") c(model$quantile_response, NA_real_)[1])
  }
  if (!is.null(found) && !inherits(found$fit, c("ranger", "randomForest"))) {
    stop("cpi_export takes a model around ranger or randomForest, not around a ", class(found$fit)[1], ".", call. = FALSE)
  }
  found
}

.cpi_wrapped <- function(wrapper, data, y, raw) {
  fit <- wrapper$fit
  if (is.null(data)) data <- wrapper$rows
  if (is.null(data)) stop("Pass the training data as data = ...", call. = FALSE)
  is_ranger <- inherits(fit, "ranger")
  features <- if (is_ranger) fit$forest$independent.variable.names else rownames(fit$importance)
  used <- if (!is.null(wrapper$terms)) all.vars(delete.response(wrapper$terms)) else features
  used <- setdiff(used, setdiff("pi", names(data)))
  n_rows <- if (is_ranger) fit$num.samples else length(fit$y)
  if (nrow(data) > n_rows) data <- data[complete.cases(data[names(data) %in% c(used, all.vars(wrapper$response))]), ]
  seen <- if (is.null(wrapper$made)) data else as.data.frame(wrapper$made(data), check.names = FALSE)
  if (is.null(y)) y <- if (is_ranger) wrapper[["y"]] else fit$y
  if (is.null(y)) y <- wrapper$rows[[".outcome"]]
  if (is.null(y) && !is.null(wrapper$response)) y <- eval(wrapper$response, data, globalenv())
  found <- if (is_ranger) .cpi_ranger(fit, seen, y, globalenv()) else .cpi_random_forest(fit, seen)
  outcome <- found$data[-seq_along(features)]
  if (ncol(outcome) == 1 && !is.null(wrapper$response)) {
    names(outcome) <- if (is.call(wrapper$response)) deparse1(wrapper$response) else as.character(wrapper$response)
  }
  names(outcome)[names(outcome) == ".outcome"] <- make.unique(c(used, "y"))[length(used) + 1]
  if (is_ranger) found$forest$dependent.variable.name <- names(outcome)[1] else found$forest$target$names <- names(outcome)
  columns <- if (raw) data[intersect(c(names(wrapper$columns), used), used)] else found$data[seq_along(features)]
  found$forest$cpi_quantile <- wrapper$quantile
  if (!is_ranger) found$forest$random.node.values <- fit[["valuesNodes"]]
  if (raw) found$forest$cpi_formula <- .cpi_formula(wrapper, columns)
  list(forest = found$forest, data = cbind(columns, outcome))
}

# The raw columns and the formula's variables with their levels, and each contrast by the ending of its column's name.
.cpi_formula <- function(wrapper, columns) {
  named <- function(list) if (length(list)) list else setNames(list(), character())
  variables <- if (!is.null(wrapper$terms)) as.list(attr(delete.response(wrapper$terms), "variables"))[-1]
  labels <- vapply(variables, deparse1, "", backtick = TRUE)
  contrast <- function(kind, name) {
    levels <- if (is.null(wrapper$levels[[name]])) c("FALSE", "TRUE") else wrapper$levels[[name]]
    coding <- if (is.character(kind)) get(kind)(levels) else kind
    setNames(asplit(unname(coding), 2), if (is.null(colnames(coding))) seq_len(ncol(coding)) else colnames(coding))
  }
  list(
    columns = lapply(columns, function(x) levels(if (is.character(x)) factor(x) else x)),
    variables = named(setNames(lapply(gsub("^`|`$", "", labels), function(label) wrapper$levels[[label]]), labels)),
    contrasts = named(Map(contrast, wrapper$contrasts, names(wrapper$contrasts)))
  )
}

# What ranger's call says of how it drew the rows.
.cpi_sampling <- function(model, wrapper) {
  given <- modifyList(as.list(model$call)[-1], as.list(wrapper$arguments))
  number <- function(value) {
    if (inherits(value, "formula")) value <- unclass(value)[[2]]
    if (is.numeric(value) && length(value) == 1) value
  }
  fraction <- given[["sample.fraction"]]
  Filter(Negate(is.null), list(
    seed = number(given[["seed"]]), r_seed = wrapper$r_seed, fraction = number(fraction),
    fraction_is_lost = !is.null(fraction) && is.null(number(fraction)),
    may_be_weighted = !is.null(given[["case.weights"]]) || !is.null(given[["inbag"]])
  ))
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
    format = "cpi-r-forest", format_version = 2, package = package,
    features = unname(Map(describe, names(inputs), inputs)),
    target = list(names = names(outcome), classes = levels(outcome[[1]])),
    y = unname(lapply(outcome, as.numeric)), trees = trees, ...
  )
}

.cpi_ranger <- function(model, data, y, caller) {
  stored <- c(model$dependent.variable.name, model$status.variable.name)
  # Only a formula that is spelt out in the call is safe to read. A variable may have changed since.
  formula <- Find(function(part) is.call(part) && length(part) == 3 && identical(part[[1]], as.name("~")), as.list(model$call)[-1])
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
                         oob_prediction = predicted, refuses_missing = TRUE, bias_corrected = !is.null(model$coefs),
                         bias_line = unname(model$coefs), cutoffs = unname(forest$cutoff)),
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

.cpi_partykit <- function(model) {
  if (!is.null(model$honest_weights)) stop("An honest cforest fills its leaves from other rows than its bags. Refit without honesty.")
  response <- model$fitted[["(response)"]]
  if (is.data.frame(response)) stop("Only a cforest with one response is supported.")
  at_inputs <- which(names(model$data) %in% gsub("^`|`$", "", attr(model$predictf, "term.labels")))
  inputs <- model$data[at_inputs]
  if (anyNA(inputs)) stop("partykit sends a missing value to a random side. Leave out or impute them, and refit.")
  outcome <- .cpi_outcome(response, model$terms[[2]], names(inputs))
  by_output <- if (is.factor(response)) diag(nlevels(response))[response, ] else as.matrix(as.numeric(outcome[[1]]))
  draws_sides <- FALSE
  flatten <- function(node) c(list(node), do.call(c, lapply(node$kids, flatten)))
  tree <- function(root, in_bag) {
    nodes <- lapply(flatten(root), unclass)
    ids <- sapply(nodes, `[[`, "id")
    at_splits <- function(read) sapply(nodes, function(node) if (is.null(node$kids)) 0 else read(node))
    if (any(at_splits(function(node) length(node$kids) != 2 || !node$split$right) > 0)) stop("Refit without multiway = TRUE.")
    by_set <- which(at_splits(function(node) is.null(node$split$breaks)) == 1)
    child <- function(side) function(node) {
      order <- if (is.null(node$split$breaks) || is.null(node$split$index)) 1:2 else node$split$index
      match(node$kids[[order[side]]]$id, ids)
    }
    left_levels <- function(node) {
      if (anyNA(node$split$index)) draws_sides <<- TRUE
      which(replace(node$split$index, is.na(node$split$index), which.max(node$split$prob)) == 1)
    }
    leaf <- match(partykit::fitted_node(root, model$data), ids)
    in_node <- function(values) rowsum(rbind(as.matrix(values * in_bag), matrix(0, length(ids), NCOL(values))), c(leaf, seq_along(ids)))
    weight <- as.vector(in_node(1))
    list(
      left = at_splits(child(1)), right = at_splits(child(2)), feature = at_splits(function(node) match(node$split$varid, at_inputs)),
      threshold = at_splits(function(node) c(node$split$breaks, 0)[1]), set_nodes = by_set, sets = lapply(nodes[by_set], left_levels),
      missing_left = 0 * ids, value = unname(in_node(by_output) / pmax(weight, 1e-300)), weight = weight, ids = ids,
      in_bag = in_bag, leaf_of_row = leaf
    )
  }
  trees <- unname(Map(tree, model$nodes, model$weights))
  forest <- .cpi_forest("partykit", inputs, outcome, trees, refuses_missing = TRUE, draws_sides = draws_sides)
  list(forest = forest, data = cbind(inputs, outcome))
}
