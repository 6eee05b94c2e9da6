"""A module or a folder for each study. `recbias_cli.study_index` lists them."""
