package thread

// SideQuestion is asked of a thread's model, with all that it knows. Neither it nor its answer enters the thread.
type SideQuestion struct {
	// Question is its text.
	Question string `json:"question"`
}

// SideAnswer answers a [SideQuestion].
type SideAnswer struct {
	// Answer is the model's reply.
	Answer string `json:"answer"`
	// Totals are what it has added to the thread's usage.
	Totals TurnTotals `json:"totals"`
}
