"""From stored vectors and predictions to result rows. scikit-learn and Dask load only if there is work."""
