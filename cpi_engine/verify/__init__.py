"""Are these the model's training rows, in their order? Or are they new to it?"""

from cpi_engine.verify.dependent_rows import Suspicion, signs_of_recognized_rows, suspicions_of
from cpi_engine.verify.duplicates import duplicate_sets
from cpi_engine.verify.leaves import in_bag_rows
from cpi_engine.verify.overlap import LIKELY_OVERLAP, Overlap, overlap_with_training, require_new_rows
from cpi_engine.verify.record import TreeFit, examine
from cpi_engine.verify.training import TrainingCheck, require_out_of_bag_rows
