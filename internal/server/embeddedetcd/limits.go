package embeddedetcd

// Limits bound what a server stores, in bytes.
type Limits struct {
	// Data is the size of the database at which it is full.
	Data int64
	// WatchHistory is the size of the replaced and deleted objects that one watch cache may keep for watches to resume from.
	WatchHistory int64
}

// DefaultLimits allow the largest database that etcd recommends.
func DefaultLimits() Limits { return Limits{Data: 8 << 30, WatchHistory: 128 << 20} }
