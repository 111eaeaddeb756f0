"""The linear model: raw prediction = intercept + coefficients · columns + offset.

A fit surveys the columns in one pass (`survey`), decides which coefficients are free and in what units
(`units`, `penalty`), and descends the `surface`, whose `curvature` comes from a sample when rows are many.
"""
