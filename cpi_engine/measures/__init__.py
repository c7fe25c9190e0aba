"""The public calls. Here the user's X and y go to the adapter and are coded; the engine never sees them."""
