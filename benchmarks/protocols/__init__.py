"""The cohorts, folds, tasks and rivals behind the published figures. They read a folder of data."""
