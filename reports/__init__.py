"""Tables, figures and the HTML page of a run: `python -m reports RUN`, or `reports.page.report`."""
