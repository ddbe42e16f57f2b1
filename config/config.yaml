# Change any of these for one call with `snakemake --config KEY=VALUE`.
# docs/configuration.md describes every setting.
# `--config` also overrides any recipe key, as in `learning_rate=3e-4 augmentation="{rotation: 0}"`.

# A name from config/studies/, or the path of your own study file.
study: demo
# The folder that holds the datasets, each as its publisher ships it. Nothing in it is changed.
data_root: data
# Fetch a dataset that is not there, where its publisher allows that.
download: true
# The paper study skips absent datasets, but for those named here, as in `fetch=ddr,idrid`.
fetch: []
# Output goes to <results>/<study>/.
results: results
# The build of torch for a GPU under --use-conda. A driver older than 580, or a V100, needs cu126.
torch: cu130

# Narrow the study, as in `rows=mvgfdr,view_concat splits=1,2`. Empty means all.
rows: []
splits: []
# Or to what some tables and figures need, as in `tables=mvgfdr_table7`.
tables: []
figures: []

# Set `validation` while you tune: every table then shows validation scores, and no test score.
scored_on: null

# Rebuild tables, figures and the report from stored predictions, and never train.
from_predictions: false

# Runs in <reference>/<study>/ that were made from the same files as yours are not trained again.
reference: results/reference
# Add each run to that folder as it ends. Git tracks it.
keep: false
