"""The regularisation path, and the choice of a penalty by cross-validation."""
