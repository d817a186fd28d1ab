package crd

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func definition(metadata string) string {
	return fmt.Sprintf("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {%s}}\n", metadata)
}

func TestRead(t *testing.T) {
	a, b := definition("name: a"), definition("name: b")
	both := []metav1.ObjectMeta{{Name: "a"}, {Name: "b"}}
	for name, row := range map[string]struct {
		files map[string]string
		links map[string]string
		want  []metav1.ObjectMeta
		fault string
	}{
		"a tree":              {files: map[string]string{"a.YAML": a, "more/b.yml": b, "README.md": "# CRDs"}, want: both},
		"saved on Windows":    {files: map[string]string{"all.yaml": "\ufeff# CRDs\r\n---\r\n" + a + "---\r\n---\r\n" + b}, want: both},
		"a kustomization":     {files: map[string]string{"kustomization.yaml": "resources: [a.yaml, b.yaml]", "a.yaml": a, "b.yaml": b}, want: both},
		"a mounted ConfigMap": {files: map[string]string{"..2026_01_01/a.yaml": a, "a.yaml": a, "b.yaml": b, "._b.yaml": "\x00"}, want: both},
		"a mounted ConfigMap with a folder": {
			files: map[string]string{"..2026_01_01/a.yaml": a, "..2026_01_01/more/b.yaml": b},
			links: map[string]string{"..data": "..2026_01_01", "a.yaml": "..data/a.yaml", "more": "..data/more", "notes": "absent"},
			want:  both,
		},
		"a link to no file": {links: map[string]string{"a.yaml": "absent"}, fault: "a.yaml: "},
		"a loop of links":   {files: map[string]string{"more/a.yaml": a}, links: map[string]string{"more/up": "../more"}, fault: "a is already defined in more/a.yaml"},
		"exported from a cluster": {
			files: map[string]string{"all.yaml": "apiVersion: v1\nkind: List\nitems:\n- " + definition(`name: a, resourceVersion: "7", uid: u, labels: {k: v}`) + "- " + b},
			want:  []metav1.ObjectMeta{{Name: "a", Labels: map[string]string{"k": "v"}}, {Name: "b"}},
		},
		"defined twice":    {files: map[string]string{"a.yaml": a, "copy.yaml": a}, fault: "copy.yaml: a is already defined in a.yaml"},
		"another kind":     {files: map[string]string{"all.yaml": "kind: List\nitems: [{apiVersion: v1, kind: Pod}]"}, fault: `all.yaml: items[0]: found kind "Pod"`},
		"not an object":    {files: map[string]string{"a.yaml": "text"}, fault: "want a CustomResourceDefinition"},
		"an unknown field": {files: map[string]string{"a.yaml": definition("title: a")}, fault: `a.yaml: unknown field "metadata.title"`},
		"no name":          {files: map[string]string{"a.yaml": definition("")}, fault: "has no metadata.name"},
		"none":             {files: map[string]string{"a.yaml": "# nothing"}, fault: "no .yaml, .yml or .json file holds one"},
	} {
		t.Run(name, func(t *testing.T) {
			files := fstest.MapFS{}
			for name, content := range row.files {
				files[name] = &fstest.MapFile{Data: []byte(content)}
			}
			for name, target := range row.links {
				files[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
			}
			crds, err := Read(files)
			if (err != nil) != (row.fault != "") || err != nil && !strings.Contains(err.Error(), row.fault) {
				t.Fatalf("got error %v, want %q", err, row.fault)
			}
			var got []metav1.ObjectMeta
			for _, crd := range crds {
				got = append(got, crd.ObjectMeta)
			}
			if diff := cmp.Diff(row.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
