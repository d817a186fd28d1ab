package backup

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
)

var (
	sampleHeader  = header{Revision: 7, Taken: time.Unix(1e9, 0).UTC(), Credentials: []byte("sealed")}
	sampleEntries = []embeddedetcd.Entry{
		{KeyValue: &mvccpb.KeyValue{Key: []byte("a"), Value: []byte("one\n"), CreateRevision: 2, ModRevision: 3, Version: 2}},
		{KeyValue: &mvccpb.KeyValue{Key: []byte("b"), CreateRevision: 6, ModRevision: 6, Version: 1, Lease: 9}, Expires: time.Unix(1e9+60, 0)},
	}
)

// version1 is the sample as users' files have it. It must stay readable.
const version1 = "766573746962756c65206261636b757020310a000000467b227265766973696f6e223a372c2274616b656e223a22323030312d30392d30395430313a34363a" +
	"34305a222c2263726564656e7469616c73223a22633256686247566b227d00000017fffffff1886e09000a01611002180320022a046f6e650a000000130000" +
	"00003b9aca3c0a01621006180620013009000000003beda88035e71f1954e2278391d75c72b8cc91f1be85124cc52c013cca15bb1f"

func sample(t *testing.T) []byte {
	var file bytes.Buffer
	if err := write(&file, sampleHeader, func(yield func(embeddedetcd.Entry, error) bool) {
		_ = yield(sampleEntries[0], nil) && yield(sampleEntries[1], nil)
	}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func readAll(file []byte) (header, []embeddedetcd.Entry, error) {
	r, err := newReader(bytes.NewReader(file))
	if err != nil {
		return header{}, nil, err
	}
	var entries []embeddedetcd.Entry
	for entry, err := range r.entries {
		if err != nil {
			return header{}, nil, err
		}
		entries = append(entries, entry)
	}
	return r.header, entries, nil
}

func TestFileIsReadAsWritten(t *testing.T) {
	saved, _ := hex.DecodeString(version1)
	for name, file := range map[string][]byte{"written": sample(t), "saved": saved} {
		h, entries, err := readAll(file)
		same := cmp.Comparer(func(a, b embeddedetcd.Entry) bool {
			return proto.Equal(a.KeyValue, b.KeyValue) && a.Expires.Equal(b.Expires)
		})
		if diff := cmp.Diff(sampleHeader, h) + cmp.Diff(sampleEntries, entries, same); err != nil || diff != "" {
			t.Errorf("%s: error %v, and (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestEveryCutAndFlipIsRefused(t *testing.T) {
	file := sample(t)
	for i := 1; i < len(file); i++ {
		if _, _, err := readAll(file[:i]); !errors.Is(err, errCut) {
			t.Errorf("cut to %d bytes: %v", i, err)
		}
	}
	for bit := range 8 * len(file) {
		flipped := slices.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, _, err := readAll(flipped); err == nil {
			t.Errorf("a flip of bit %d is not noticed", bit)
		}
	}
}

func TestOtherFilesAreNamed(t *testing.T) {
	file := string(sample(t))
	for name, row := range map[string]struct{ file, want string }{
		"empty":         {"", "is empty"},
		"an error":      {`{"kind":"Status"}` + "\n", "not a backup"},
		"no line":       {strings.Repeat("\x00", 1<<16), "not a backup"},
		"CRLF":          {strings.ReplaceAll(file, "\n", "\r\n"), "converted as text"},
		"BOM":           {"\xef\xbb\xbf" + file, "converted as text"},
		"later version": {strings.Replace(file, "backup 1", "backup 12", 1), `format version "12"`},
		"appended":      {file + file, "a second backup"},
		"changed":       {strings.Replace(file, "one", "two", 1), "checksum does not match"},
	} {
		if _, _, err := readAll([]byte(row.file)); err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("%s: got %v, want %q", name, err, row.want)
		}
	}
}
