"""AWS Glue's Data Quality Definition Language.

`parser` reads a ruleset by `grammar` into the values of `syntax`. `compile` turns each rule into an item, by its type's
function in `rules`.
"""
