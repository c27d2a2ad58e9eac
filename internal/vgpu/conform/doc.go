// Package conform holds only tests. They judge what the virtual GPU computes by sources that share
// no code with it: LLVM's constant folder, the host's processor, and AMD's published matrix layouts and error bounds.
package conform
