# Who may use the OPA server. It is loaded as a bundle, so no request can change it.
package system.authz

default allow := false

allow if input.path == ["health"]

# A decision.
allow if {
	is_agent
	input.method == "POST"
	input.path[0] == "v1"
	input.path[1] == "data"
	startswith(input.path[2], "kraal")
}

# An upload of a policy that is not the bundle's, for a session that started under it.
allow if {
	is_agent
	input.method == "PUT"
	input.path[0] == "v1"
	input.path[1] == "policies"
	startswith(input.path[2], "kraal_")
}

is_agent if input.identity == opa.runtime().env.KRAAL_OPA_TOKEN
