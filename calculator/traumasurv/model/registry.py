"""The population of each shipped model, by name. `--help` loads this module, so it imports nothing."""

# Shown side by side until the user selects a model.
POPULATIONS = {"india": "Urban India, 2013-15", "us": "US crash patients, 1997-2015"}
SHIPPED_MODELS = POPULATIONS | {"india-single-tree": "Urban India, single trees"}
