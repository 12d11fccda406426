"""The order of a run's steps and the isolation of their failures, independent of Prefect."""
