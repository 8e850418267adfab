"""How good runs are: a query over scores and tags, and the statistics that say what its result shows."""
