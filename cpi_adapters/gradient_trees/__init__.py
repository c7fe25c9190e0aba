"""What XGBoost's and LightGBM's forests have in common.

Each leaf is one Newton step from a constant start, and the bags are not stored but can be replayed.
"""
