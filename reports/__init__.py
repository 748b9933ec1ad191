"""From result tables to charts, tables and a page. Nothing here fits anything."""
