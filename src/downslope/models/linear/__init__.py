"""The linear model: raw prediction = intercept + coefficients · columns + offset.

A fit surveys the columns in one pass (`survey`), decides which coefficients are free and in what units
(`space`, `penalty`), and descends the `objective`, whose `curvature` comes from a sample when rows are many.
"""
