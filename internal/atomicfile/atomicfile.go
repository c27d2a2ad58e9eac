// Package atomicfile streams data into a file that appears whole or not at all.
package atomicfile

import "os"

// Write has fill write a temporary file beside path, which then takes the place of whatever has that
// name, a link too. If fill fails, nothing changes. The permissions are 0666 less the umask.
func Write(path string, fill func(*os.File) error) error { return write(path, fill) }
