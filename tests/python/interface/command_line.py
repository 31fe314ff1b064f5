"""The command's interface: the operands and flags that its help lists."""

import re

FLAG = r"(--?[\w\[\]-]+)( [A-Z][A-Z,.]*?)?(?=, -|$)"


def _flags(section):
    for spellings, meaning in re.findall(r"^  (-.*?) (?: +|(?=[a-z]))(.*)", section, re.M):
        default = re.search(r"default: (.*)|(\w+) \(default\)", meaning)
        flags = re.findall(FLAG, spellings)
        for flag, own_value in flags:
            value = own_value or flags[-1][1]  # as in -o, --output FILE
            text = f"takes{value}" if value else "switch"
            yield flag, f"{text}, default {default[1] or default[2]}" if default else text


def entries(helps):
    """`helps` has each command's help under its name, and the overview under ""."""
    overview, common = helps[""].split("Options of every command:")
    forms = re.findall(r"^(?:Usage:)? +lamina (--\S+)$", overview, re.M)
    found = {f"lamina {flag}": "switch" for flag in forms}
    found |= {f"lamina COMMAND {flag}": text for flag, text in _flags(common)}
    for name in sorted(helps.keys() - {""}):
        own = helps[name].split("Options of every command:")[0]
        found[f"lamina {name}"] = re.match(rf"Usage: lamina {name} (.*)", own)[1]
        for flag, text in _flags(own):
            found[f"lamina {'OPERATION' if flag in ('-o', '--output') else name} {flag}"] = text
    return found
