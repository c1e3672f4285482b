"""The one record of a run, as typed data. The terminal, Markdown, JUnit, the report and the export are views of it."""
