package podpreset

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// apply adds all the presets to the pod or, if there are conflicts, none.
func apply(view workload.View, presets []*preset) adapter.Violations {
	if len(presets) == 0 {
		return nil
	}
	m := &merger{view: view, presets: presets}

	// The pod is not touched until every list is known to merge.
	type lists struct {
		container *corev1.Container
		env       []corev1.EnvVar
		envFrom   []corev1.EnvFromSource
		mounts    []corev1.VolumeMount
	}
	containers := make([]lists, 0, 8)
	volumes := volumeList.merge(m, view.Pod.Volumes, func() *field.Path { return view.PodPath })
	for c := range view.Containers() {
		if !c.Ephemeral() {
			at := func() *field.Path { return c.Path(view.PodPath) }
			containers = append(containers, lists{
				c.Container, envList.merge(m, c.Env, at), envFromList.merge(m, c.EnvFrom, at), mountList.merge(m, c.VolumeMounts, at),
			})
		}
	}
	if len(m.conflicts) > 0 {
		return m.conflicts
	}

	view.Pod.Volumes = volumes
	for _, l := range containers {
		l.container.Env, l.container.EnvFrom, l.container.VolumeMounts = l.env, l.envFrom, l.mounts
	}
	for _, p := range presets {
		if m.added || !m.applied(p) {
			metadata.SetAnnotation(view.PodMeta, p.key, p.ResourceVersion)
		}
	}
	return nil
}

// merger is the state of one apply.
type merger struct {
	view      workload.View
	presets   []*preset
	added     bool
	conflicts adapter.Violations
}

// applied reports whether an earlier pass, such as the create that a reveal completes, added the
// preset. The preset or the entries may have been edited since, which is no conflict.
func (m *merger) applied(p *preset) bool {
	_, found := metadata.Annotation(m.view.PodMeta, p.key)
	return found
}

// list says how one kind of entry is merged.
type list[T any] struct {
	field string
	of    func(*preset) []T
	// clash reports whether two entries cannot both be in a list; same, whether they are identical.
	clash, same func(a, b *T) bool
	name        func(*T) string
	copyInto    func(in, out *T)
}

// merge returns the entries followed by those of the presets. It does not write to their array.
func (l *list[T]) merge(m *merger, entries []T, owner func() *field.Path) []T {
	entries = slices.Clip(entries)
	for _, p := range m.presets {
		wanted := l.of(p)
		for i := range wanted {
			switch at, identical := l.find(entries, &wanted[i]); {
			case at < 0:
				entries = slices.Grow(entries, len(wanted)-i)[:len(entries)+1]
				l.copyInto(&wanted[i], &entries[len(entries)-1])
				m.added = true
			case !identical && !m.applied(p):
				m.conflicts.Add(owner().Child(l.field), "%q of preset %q conflicts with the entry %q", l.name(&wanted[i]), p.Name, l.name(&entries[at]))
			}
		}
	}
	return entries
}

// find returns the index of an identical entry, or else of one that clashes, or else -1.
func (l *list[T]) find(entries []T, wanted *T) (index int, identical bool) {
	index = -1
	for i := range entries {
		if l.clash(&entries[i], wanted) {
			if index = i; l.same(&entries[i], wanted) {
				return i, true
			}
		}
	}
	return index, false
}
