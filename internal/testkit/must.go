package testkit

// Must returns the value of a step that a test cannot go on without, as in
// Must(os.ReadFile(path)). It panics with the error, and the stack names the line.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
