// Package workload tells the admission plugins where a type keeps its pod
// spec, claim templates and replica count.
//
// Declare a [Shape] once, and every plugin that works on Pods or
// PersistentVolumeClaims works on that type too. Field paths are enough for a
// custom resource; a Go type also needs an accessor, added with [Typed]. Core
// Pods and claims need no declaration.
//
// A plugin receives the declared shapes by implementing [WantsSet].
package workload
