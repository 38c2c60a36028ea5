"""The intermediate representation: types, nodes, analyses, passes and the interpreter."""
