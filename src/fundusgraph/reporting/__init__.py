"""Tables, figures and the report. Reads only predictions and the config."""
