package kraal

ask contains {"rule": "large-refund", "message": "The refund is over 100.", "argument": "amount"} if {
	input.tool == "refund"
	input.args.amount > 100
}

waive contains {"rule": "untrusted-argument", "argument": "amount"} if {
	input.tool == "refund"
	input.args.amount > 0
	input.args.amount <= 20
}
