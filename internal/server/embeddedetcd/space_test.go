package embeddedetcd

import "testing"

func TestWhatFits(t *testing.T) {
	const limit, reserve = 8000, 1000
	for name, row := range map[string]struct {
		write
		// below is the use at which the write is first refused, or 0 if it never is.
		below int64
	}{
		"create":              {write{growth: 1}, limit},
		"large update":        {write{growth: smallGrowth + 1, isUpdate: true}, limit},
		"small update":        {write{growth: smallGrowth, isUpdate: true}, limit + reserve},
		"the server's create": {write{growth: 1 << 20, byServer: true}, limit + reserve},
		"update of one size":  {write{isUpdate: true}, 0},
		"update that shrinks": {write{growth: -1, isUpdate: true}, 0},
	} {
		for _, used := range []int64{limit - 1, limit, limit + reserve - 1, limit + reserve} {
			if got, want := row.fits(used, limit), row.below == 0 || used < row.below; got != want {
				t.Errorf("%s with %d used: fits is %t, want %t", name, used, got, want)
			}
		}
	}
}
