"""What XGBoost and LightGBM have in common.

In their random forests each leaf is one Newton step from a constant start, and the bags are not stored but can be
replayed. Their boosted trees are only summed.
"""
