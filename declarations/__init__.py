"""What an analysis says about itself, as data. The store keeps it, and tables and reports follow it."""
