package test

import "strings"

// waiting lists the kernels whose instruction counts differ from run to run, by a part of their name.
// Their dispatches and waves must still be exact.
var waiting = map[string]string{
	"5rally":                     "waits for the host or another stream",
	"8allocate":                  "shares the heap with other waves, and asks the host for more",
	"7release":                   "shares the heap with other waves",
	"csrilu0_":                   "waits for the rows that it depends on",
	"csric0_":                    "waits for the rows that it depends on",
	"5csrsm":                     "waits for the rows that it depends on",
	"bsrsv_":                     "waits for the rows that it depends on",
	"csrgemm_nnz_block_per_row":  "its waves compete for the slots of a hash table",
	"csrgemm_fill_block_per_row": "its waves compete for the slots of a hash table",
	"5speak":                     "waits for the host to print",
	"contendedFloatSums":         "retries when another wave got in first",
	"rotateAcrossGrid":           "waits for the other workgroups",
	"lookback_scan_state":        "waits for earlier workgroups' sums",
	"csrsv_kernel":               "waits for the rows that it depends on",
	"csrsv_analysis_":            "waits for the rows that it depends on",
}

func waits(kernel string) bool {
	for part := range waiting {
		if strings.Contains(kernel, part) && !strings.Contains(kernel, "init_"+part) {
			return true
		}
	}
	return false
}
