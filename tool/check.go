package tool

import (
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/verify"
)

// checkRewritten returns an error if a rewritten kernel breaks a rule of the hardware more
// often than the original does. Hand-written code may rely on more than the rules allow.
func checkRewritten(original, rewritten *codeobj.Object, name string) error {
	findings, err := verify.Kernel(rewritten, rewritten.Kernel(name))
	if err != nil || len(findings) == 0 {
		return err
	}
	inherited, err := verify.Kernel(original, original.Kernel(name))
	if err != nil {
		return err
	}
	excused := map[verify.Rule]int{}
	for _, finding := range inherited {
		excused[finding.Rule]++
	}
	for _, finding := range findings {
		if excused[finding.Rule]--; excused[finding.Rule] < 0 {
			return fmt.Errorf("the rewritten code would not be legal: %v", finding)
		}
	}
	return nil
}
