package kraal_test

import data.kraal

test_the_cap_itself_is_allowed if {
	count(kraal.deny) == 0 with input as {"tool": "refund", "args": {"amount": 500}}
}

test_a_cent_more_is_denied if {
	count(kraal.deny) == 1 with input as {"tool": "refund", "args": {"amount": 500.01}}
}
