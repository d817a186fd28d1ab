package apis_test

import (
	"fmt"
	"io/fs"

	"github.com/vestibule/vestibule/apis"
)

func Example() {
	files, err := fs.Glob(apis.CRDs, "initializer*.yaml")
	fmt.Println(files, err)
	// Output: [initializerconfigurations.yaml] <nil>
}
