"""The empirical constants behind a verdict, each with the benchmark that gets worse without it.

`tests/benchmarks/constants.py` defines these benchmarks, and runs each with and without its constant. Grids, limits of
work and tolerances stand beside their code.
"""

# The shares of alpha. `inference/level.py` applies them.
GAIN_SHARE = 0.35  # products: the gain test's share of a unit's level
DIRECTION_WEIGHTS = (0.5, 0.35, 0.15, 0.15)  # directions: a number's value, rank, bend and whether it is missing
MAX_FAMILY_SHARE = 0.6  # families: what a unit that the others determine sets aside for its families
WHOLE_SHARE = 0.05  # families: for all units together

# The test of need.
ALLOWANCE = 25.0  # real_tables: over √n, the share of the covariance that the learner found which it may have missed
MAX_ALLOWANCE = 0.25  # ozone: the most that this share can be
MARGIN = 0.25  # real_tables: the least slope of y on the model's own part, as a share of that on its whole prediction
MIN_TAKEN = 0.02  # misused: the model's own part must have this share of y's covariance with a direction
PROMISING = 0.3  # time_in_lines: a look with a larger p-value gets no closer one
MAX_WIDTH = 0.75  # wide: with more columns for each row, sparse fits take the regression's place
MAX_INDICATORS = 32  # time_of_many_levels: a category with more levels gets fixed effects
MAX_COMPONENTS = 8  # large_group: of a group's directions
MIN_CURVATURE = 0.1  # sure_classes: a row's least weight in a fit of classes or rates, as a share of the mean
GLM_PENALTY = 2.0  # classes: the penalty of such a fit, times 1 + columns² / rows, so that no classes are separated
MAX_LEVERAGE = 0.8  # rare_levels: beyond it, a residual is not scaled up further
MIN_RATE = 0.05  # zero_rates: a predicted rate counts as at least this share of the mean one
SMOOTHING = 0.05  # quantiles: the step at a quantile is spread over this share of a typical gap, so that ties fit
NEAREST_SHARE = 0.15  # quantiles: the share of the rows that shows the density of y at its quantile
TIME_BLOCKS = 20  # drift: blocks of time, over which standard errors are taken
TIME_GAP = 1 / 40  # near_times: the share of all rows that is left out of training on each side of a run of time
BORDER_SHARE = 2.0  # drift: how much of the dependence the blocks of time miss across their borders
SHARED_TRAINING = 2.0  # shared_rows: the factor on a variance where the rows train one another's models

# The score models.
N_FOLDS = 5  # learning
MAX_COLUMNS = 1000  # time_of_many_columns: features that are conditioned on
MAX_FITTED_ROWS = 100_000  # time_of_many_rows: rows that train the score models, and so those that are tested
MAX_SCREENED_ROWS = 4000  # time_of_many_rows: rows on which predictors, products and stand-ins are chosen
SCREEN_LEVEL = 0.01  # time_in_lines: the level at which the screen calls the learner
MAX_PREDICTORS = 32  # time_of_many_columns: features for the trees
MAX_SELECTED = 30  # sparse: columns that a sparse linear fit may take
MIN_LEVEL_ROWS = 100  # time_of_small_levels: of very many levels, only those with so many rows get an indicator
N_FACTORS = 10  # learning: features whose products are tried
N_CURVED = 3  # learning: numbers among them that also enter by cosines
MAX_TURNS = 6  # learning: half turns of such a cosine
MAX_PRODUCTS = 24  # learning: products that are fitted
MIN_BINS = 128  # learning: bins of a number, or √n if that is more
LEAF_SCALE = 4  # learning: a tree has √n / LEAF_SCALE leaves
DAMPING = 10.0  # noisy_learning: rows of residual 0 that every leaf is taken to hold
LEARNING_RATE = 0.3  # noisy_learning
MAX_ROUNDS = 140  # time_in_curves: rounds of boosting for a close look
FIRST_ROUNDS = 27  # time_in_curves: the same for donors and stand-ins, and for a close look that loses its promise

# The donors.
MIN_SPREAD_SHARE = 0.02  # sizes: where the learner and the spread explain less, the shape is tried
MAX_VALUE_ERROR = 0.9  # sizes: a model of a number's values may leave this share of the ranks' error
MIN_SKEWNESS = 2.0  # sizes: of a long tail, whose logarithms are taken unless the ranks are that much better
MAX_LEVELS = 8  # categories: a category with more levels is predicted through a few summaries of them
N_SUMMARIES = 5  # categories
MIN_SUMMARY_Z = 3  # categories: standard errors by which the rows of a level must agree in a summary, beyond chance
MAX_RESCALING = 2.0  # spectra: a donor's residual is stretched or shrunk by at most this factor
NEAR_VALUE = 0.25  # sizes: an observed value stands for a moved one within this share of a typical residual
SETS_PER_NEIGHBOURHOOD = 8  # sizes: clusters or blocks of time that a row's donors come from

# Families and verdicts.
MIN_ASSOCIATION = 0.1  # time_of_nulls: the mean R² at which two clusters are still joined
MAX_P_RELIED_ON = 0.25  # time_of_nulls: a cluster is tested only if some member's free exchange seems to raise the loss
LARGE_CLUSTER = 10  # time_of_chains: a larger cluster is passed over if it is nearly all of its parent
NEARLY_ALL = 0.8  # time_of_chains
CLEARLY_LARGER = 3.0  # borderline: a unit is `missed` if its p-value is so many times that of the direct test
MIN_REPLACED = 0.75  # replaceable: the share of the marginal rise that the other features must make up for
MAX_UNREPLACED = 0.25  # replaceable: the most that may be left, as a share of the model's advantage

# Signs of rows that depend on each other, or that the model has seen. They take the gain test away.
MIN_SIGN_Z = 3.5  # alarms: the standard errors by which a likeness of rows must lie from 0
MIN_SIGN_SHARE = 0.03  # faint_signs: the share of the residuals' variance that it must explain
MIN_SETS = 20  # alarms: values of a column that may mark clusters
MIN_LIKENESS = 0.1  # alarms: the correlation between rows that belong together at which a feature is at risk
MAX_EXPECTED_REPEATS = 0.05  # faint_signs: a row is rare if independent columns would repeat it at most so often
MIN_COPIED_SHARE = 0.005  # faint_signs: the share of all rows from which repeats of rare rows are copies
MIN_COPIED_EXCESS = 5  # alarms: and how many times as frequent as by chance they must be
PEAK_STEP = 0.03  # seen_rows: points close to a row have each number moved by this share of the rows
MIN_PEAK_SIZE = 0.1  # peaks: the least size of a model's peaks, as a share of its residuals
