"""The characters that LaTeX would obey, misprint or stop at, each with what prints it."""

_SPECIAL = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # only the typewriter font has a straight one
    "[": "{[}",  # after a line's \\, a bracket or star would be read as its argument
    "]": "{]}",
    "*": "{*}",
}
# pdfLaTeX reads accented Latin letters, but not the symbols with which statisticians label things.
_SYMBOLS = {
    "αβγδεζηθικλμ": "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu",
    "νξπρστυφχψω": "nu xi pi rho sigma tau upsilon varphi chi psi omega",
    "ϵϕΓΔΘΛΞΠΣΦΨΩ": "epsilon phi Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
    "≤≥≠≈∞√ℓ∈": "leq geq neq approx infty surd ell in",  # noqa: RUF001
}

LATEX_CHARACTERS = str.maketrans(
    _SPECIAL
    | {
        symbol: f"$\\{command}$"
        for symbols, commands in _SYMBOLS.items()
        for symbol, command in zip(symbols, commands.split(), strict=True)
    }
    | {"\N{MINUS SIGN}": "$-$"}
    | {chr(ord("\N{SUBSCRIPT ZERO}") + digit): f"$_{digit}$" for digit in range(10)}
)
