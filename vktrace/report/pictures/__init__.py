"""Pictures of a timeline, for the HTML report and for notebooks."""
