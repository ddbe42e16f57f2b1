"""Tables, figures and the report, made from predictions and the config alone."""
