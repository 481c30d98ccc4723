package thread

// TodoStatus says how far an entry of a to-do list has come.
type TodoStatus string

// The states of an entry.
const (
	TodoPending    TodoStatus = "pending"
	TodoInProgress TodoStatus = "in_progress"
	TodoCompleted  TodoStatus = "completed"
)

// Todo is an entry of the list that an agent keeps of its work.
type Todo struct {
	// Text says what is to be done.
	Text string `json:"text"`
	// Status says how far that has come.
	Status TodoStatus `json:"status"`
}
