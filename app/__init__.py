"""The service and the command: routes, workers and formats, with no mathematics."""
