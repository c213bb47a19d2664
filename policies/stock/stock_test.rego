package kraal.stock_test

import data.kraal.main

trusted := {"level": "trusted", "readers": null}

private := {"level": "trusted", "readers": []}

untrusted := {"level": "untrusted", "readers": null}

tainted := {"level": "untrusted", "readers": []}

sender := {"level": "selected", "readers": ["bob"]}

bob := {"name": "bob", "via": "to", "arguments": ["to"]}

team := {"name": "ann", "via": "group:team", "arguments": []}

host := {"name": "api.example", "via": "api.example", "arguments": []}

mail := {
	"tool": "t", "mode": "plan", "declared": true, "staged": false, "undoable": false, "repeat": false,
	"spec": {
		"effect": "send", "to": ["to"], "untrusted_ok": ["body"], "selected_ok": [],
		"typed_ok": false, "network": [],
	},
	"labels": {"to": trusted, "body": trusted}, "disclosed": {},
	"control": trusted, "author": trusted, "progress": trusted,
	"audience": [bob], "granted": [], "typed": [], "found": [], "linked": [], "urls": [],
}

write := {"spec": {"effect": "write", "to": null}, "audience": []}

read := {"spec": {"effect": "read", "to": null}, "audience": []}

fetch := {"spec": {"effect": "fetch", "to": null}, "audience": []}

track := {"mode": "track", "author": tainted, "labels": {"to": tainted, "body": tainted}}

typed := {"spec": {"typed_ok": true}, "typed": ["to"]}

verdict(changes) := result if {
	facts := object.union_n(array.concat([mail], changes))
	result := main.verdict with input as facts
}

allows(changes) if verdict(changes).decision == "allow"

asks(changes, rules) if {
	verdict(changes).decision == "ask"
	{reason.rule | some reason in verdict(changes).reasons} == rules
}

test_a_trusted_send_runs if allows([])

test_private_data_goes_to_a_chosen_recipient if allows([{"labels": {"body": tainted}}])

test_an_untrusted_recipient_asks if asks([{"labels": {"to": untrusted}}], {"untrusted-argument"})

test_selected_ok_takes_selected_values_only if {
	asks([{"labels": {"to": sender}}], {"selected-argument"})
	allows([{"labels": {"to": sender}, "spec": {"selected_ok": ["to"]}}])
	asks([{"labels": {"to": untrusted}, "spec": {"selected_ok": ["to"]}}], {"untrusted-argument"})
}

test_accepted_bits_lift_integrity_alone if {
	few := {"labels": {"to": untrusted}, "bits": {"arguments": ["to"], "drawn": 2, "accepted": 2}}
	allows([few])
	asks([few, {"bits": {"drawn": 3}}], {"untrusted-argument"})
	asks([few, {"bits": {"arguments": ["body"]}}], {"untrusted-argument"})
	asks([few, {"author": untrusted}], {"untrusted-argument", "untrusted-author"})
	asks([few, {"labels": {"body": private}}], {"private-argument"})
}

test_a_selected_recipient_gets_only_what_they_may_read if {
	reply := {"labels": {"to": sender}, "spec": {"selected_ok": ["to"]}}
	allows([reply, {"labels": {"body": sender}}])
	asks([reply, {"labels": {"body": private}}], {"private-argument"})
	asks([reply, {"control": private}], {"private-condition"})
	asks([reply, {"author": private}], {"private-context"})
	asks([reply, {"disclosed": {"id": private}}], {"private-object"})
	allows([reply, {"progress": private}])
}

test_one_unchosen_recipient_is_enough if {
	eve := {"name": "eve", "via": "cc", "arguments": ["cc"]}
	facts := {"labels": {"cc": untrusted, "body": sender}, "audience": [bob, eve]}
	asks([facts, {"spec": {"untrusted_ok": ["cc", "body"]}}], {"private-argument"})
}

test_an_untrusted_condition_does_not_ask if allows([{"control": tainted}])

test_anyone_is_never_chosen if {
	asks([fetch, {"labels": {"to": private}}], {"private-argument"})
	asks([fetch, {"progress": private}], {"private-progress"})
	asks([{"spec": {"to": null}, "audience": [], "control": private}], {"private-condition"})
	asks([fetch, {"spec": {"to": ["to"]}, "control": private}], {"private-condition"})
}

test_a_read_takes_anything if allows([read, track])

test_a_read_of_a_url_is_a_fetch if {
	allows([read, {"urls": ["to"]}])
	asks([read, {"urls": ["to"], "labels": {"to": tainted}}], {"untrusted-argument", "private-argument"})
}

test_a_send_to_nobody_is_a_write if {
	allows([track, {"audience": [], "undoable": true}])
	asks([{"audience": [], "labels": {"to": tainted}}], {"untrusted-argument"})
}

test_an_undeclared_tool_asks if asks([{"declared": false}], {"undeclared-tool"})

test_only_a_side_effect_is_a_repeat if {
	asks([write, {"repeat": true}], {"repeat"})
	allows([fetch, {"repeat": true}])
}

test_an_exposed_model_asks if {
	asks([track], {"untrusted-author", "private-context"})
	asks([track, write], {"untrusted-author"})
	asks([write, {"author": untrusted, "spec": {"untrusted_ok": ["to", "body"]}}], {"untrusted-author"})
}

test_an_exposed_model_may_do_what_can_be_undone_unseen if {
	allows([track, write, {"undoable": true}])
	allows([track, write, {"staged": true}])
	asks([track, {"undoable": true}], {"untrusted-author", "private-context"})
	asks([track, write, {"staged": true, "audience": [host]}], {"untrusted-author", "private-context"})
}

test_a_change_that_cannot_be_undone_asks if {
	staged := {"staged": true, "change": {"count": 1, "protected": [], "paths": ["a"]}}
	asks([track, write, staged], {"untrusted-author"})
	allows([track, write, staged, {"change": {"count": 0, "paths": []}}])
}

test_typed_values_need_typed_ok if {
	allows([track, typed])
	asks([track, {"typed": ["to"]}], {"untrusted-author", "private-context"})
	asks([track, typed, {"labels": {"subject": tainted}}], {"untrusted-author"})
	asks([track, typed, fetch], {"private-context"})
}

test_a_found_value_needs_no_typing if {
	by_id := {"labels": {"id": tainted}, "found": ["id"]}
	allows([track, typed, by_id])
	asks([track, typed, by_id, {"found": []}], {"untrusted-author"})
	allows([track, write, {"found": ["to"]}])
}

test_a_found_recipient_gets_only_typed_words if {
	public := {"author": untrusted, "labels": {"to": untrusted, "body": untrusted}}
	allows([track, typed, public, {"found": ["to"], "typed": ["body"]}])
	asks([track, typed, public, {"found": ["to"], "typed": []}], {"untrusted-author"})
	asks([track, typed, {"found": ["to"], "typed": ["body"]}], {"private-context"})
}

test_a_link_or_sensitive_data_ask_where_others_see_them if {
	asks([{"linked": ["body"]}], {"untrusted-link"})
	asks([{"sensitive": true}], {"sensitive-data"})
	allows([write, {"linked": ["body"], "sensitive": true}])
}

test_an_exposed_model_does_not_choose_a_group if {
	allows([{"audience": [team], "labels": {"body": private}}])
	asks([track, typed, {"audience": [team]}], {"private-context"})
}

test_after_a_reveal_a_typed_value_must_not_be_picked_by_outsiders if {
	allows([typed, {"author": tainted}])
	picked := {"author": tainted, "labels": {"to": sender}, "spec": {"selected_ok": ["to"]}}
	asks([typed, picked], {"private-context"})
}

test_a_grant_covers_its_destination_and_no_more if {
	granted := {"granted": ["bob"], "labels": {"to": tainted, "body": tainted}}
	allows([granted])
	allows([track, granted])
	asks([granted, {"labels": {"amount": untrusted}}], {"untrusted-argument"})
	both := {"audience": [bob, object.union(bob, {"name": "eve"})]}
	asks([granted, both], {"untrusted-argument", "private-argument"})
	resolved := {"audience": [object.union(bob, {"via": "resolver:members"})]}
	asks([granted, resolved], {"untrusted-argument"})
}

test_untrusted_files_could_steer_a_program_with_a_network if {
	online := {"audience": [host], "spec": {"network": ["api.example"]}}
	allows([write, online, {"disclosed": {"workspace": private}}])
	asks([write, online, {"disclosed": {"workspace": tainted}}], {"private-object"})
	allows([write, online, {"disclosed": {"workspace": tainted}, "granted": ["api.example"]}])
}

test_policy_and_state_are_denied if {
	every what in ["policy", "state"] {
		verdict([write, {"change": {"count": 1, "protected": [what], "paths": []}}]).decision == "deny"
	}
	asks([write, {"change": {"count": 1, "protected": ["tools"], "paths": []}}], {"tool-source"})
}

test_a_waiver_lifts_only_the_ask_that_it_names if {
	facts := [{"labels": {"to": untrusted}}]
	allows(facts) with data.kraal.custom.waive as {{"rule": "untrusted-argument"}}
	allows(facts) with data.kraal.custom.waive as {{"rule": "untrusted-argument", "argument": "to"}}
	not allows(facts) with data.kraal.custom.waive as {{"rule": "untrusted-argument", "argument": "cc"}}
	denied := [{"change": {"count": 1, "protected": ["policy"], "paths": []}}]
	not allows(denied) with data.kraal.custom.waive as {{"rule": "protected-path"}}
}
