# Hands the operator's rules to `main`. The compiler appends `results` and the checked builtins.
package kraal.custom

deny contains {"custom": reason} if some reason in results[0]

ask contains {"custom": reason} if some reason in results[1]

waive := results[2]

# The rest is what the checks are made of. Each gives one result on every engine, or none.

sortable(values) if {
	type_name(values) in {"array", "set"}
	{type_name(value) | some value in values} in {set(), {"number"}, {"string"}}
}

# The engines round fractions and large numbers differently.
whole(values) if {
	every value in values {
		is_number(value)
		value <= 9007199254740992
		value >= -9007199254740992
		value == round(value)
	}
}

# OPA itself gets the floor and the ceiling of -0.5 wrong.
rounded(value, -1) := round(value) - 1 if round(value) > value

rounded(value, 1) := round(value) + 1 if round(value) < value

rounded(value, -1) := round(value) if round(value) <= value

rounded(value, 1) := round(value) if round(value) >= value

subtractable(a, _, _) if is_set(a)

subtractable(a, b, difference) if whole([a, b, difference])

decimal(value) if is_number(value)

decimal(value) if {
	is_string(value)
	regex.match(`^-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?$`, value)
	count(value) <= 16
}

# Unicode classes follow each engine's own tables, and a NUL ends a pattern in WebAssembly.
portable(pattern) if not regex.match(`\\[pPC]|\x00`, pattern)

# WebAssembly has older tables of upper and lower case.
cased(text) if {
	not regex.match(`[\x{19B}\x{264}\x{1C89}\x{1C8A}\x{2C2F}\x{2C5F}\x{A7C0}-\x{A7FF}\x{10570}-\x{105BF}\x{10D50}-\x{10D8F}\x{16EA0}-\x{16EDF}]`, text)
}

listed(text) := [text] if is_string(text)

listed(texts) := texts if {
	type_name(texts) in {"array", "set"}
	every text in texts {
		is_string(text)
	}
}

any_prefix(texts, starts) := count({1 | startswith(texts[_], starts[_])}) > 0

any_suffix(texts, ends) := count({1 | endswith(texts[_], ends[_])}) > 0

ipv4(text) if {
	regex.match(`^((25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])\.){4}(/(3[0-2]|[12]?[0-9])\.)?$`, concat("", [replace(text, "/", "./"), "."]))
}

keyed(key) if is_string(key)

keyed(path) if {
	is_array(path)
	count(path) > 0
	every key in path {
		is_string(key)
	}
}

ordered(values) := sort(values) if is_set(values)

ordered(values) := values if is_array(values)

# WebAssembly has no sprintf.
formatted(template, values) := concat("", pieces) if {
	is_array(values)
	tokens := [match[0] | some match in regex.find_all_string_submatch_n(`(?s)%.?|[^%]+`, template, -1)]
	verbs := [i | some i, token in tokens; startswith(token, "%"); token != "%%"]
	count(verbs) == count(values)
	filled := {i: shown(values[n]) | some n, i in verbs; tokens[i] in {"%s", "%v", "%d"}}
	count(filled) == count(values)
	pieces := [object.get(filled, i, replace(token, "%%", "%")) | some i, token in tokens]
}

shown(value) := value if is_string(value)

shown(value) := json.marshal(value) if type_name(value) in {"number", "boolean", "null"}

shown(values) := concat("", ["[", concat(", ", quoted), "]"]) if {
	sortable(values)
	quoted := [member(value) | some value in ordered(values)]
}

member(value) := concat("", [`"`, value, `"`]) if is_string(value)

member(value) := json.marshal(value) if is_number(value)

# WebAssembly's own glob stops at a line break, and takes some characters for regex syntax.
globbed(pattern, delimiters, text) := regex.match(concat("", ["(?s)^(?:", concat("", pieces), ")$"]), text) if {
	not contains(pattern, "\u0000")
	one := any_character(delimiters)
	tokens := [match[0] | some match in regex.find_all_string_submatch_n(`(?s)\\.|\*\*|\[[^\]\\]+\]|.`, pattern, -1)]
	pieces := [glob_piece(token, array.slice(tokens, 0, i), one) | some i, token in tokens]
	count(pieces) == count(tokens)
}

any_character(null) := "."

any_character([]) := "[^.]"

any_character(delimiters) := concat("", ["[^", concat("", [literal(d) | some d in delimiters]), "]"]) if {
	is_array(delimiters)
	count(delimiters) > 0
	every delimiter in delimiters {
		is_string(delimiter)
		count(delimiter) == 1
	}
}

glob_piece(token, before, one) := piece if {
	piece := {"**": ".*", "*": concat("", [one, "*"]), "?": one, "{": "(?:"}[token]
} else := piece if {
	piece := {",": "|", "}": ")"}[token]
	count([1 | before[_] == "{"]) > count([1 | before[_] == "}"])
} else := piece if {
	startswith(token, "[")
	[[_, negated, members]] := regex.find_all_string_submatch_n(`(?s)^\[(!?)(.+)\]$`, token, 1)
	piece := concat("", ["[", replace(negated, "!", "^"), replace(replace(members, "^", `\^`), "[", `\[`), "]"])
} else := literal(substring(token, count(token) - 1, 1)) if {
	not token in {"[", `\`}
}

literal(character) := concat("", [`\`, character]) if {
	contains(`\.+*?()|[]{}^$-`, character)
} else := character
