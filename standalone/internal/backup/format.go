// Package backup sends the state of a running server as one file, and fills a data directory from such a file.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
)

// A backup is the line "vestibule backup 1", frames, and the SHA-256 of all that. A frame is its length in four bytes,
// then its content. The first holds the header as JSON, and the last is empty. Each of the others holds a key:
// the end of its lease as Unix time in eight bytes, then etcd's KeyValue as protobuf. Numbers are big-endian.
const (
	magic   = "vestibule backup "
	version = "1"

	// maxFrame is well over the 1.5 MiB that etcd takes, and keeps a damaged length from using up memory.
	maxFrame   = 16 << 20
	expirySize = 8
)

var (
	errEmpty   = errors.New("the file is empty; see whether the command that wrote it failed")
	errForeign = errors.New("the file is not a backup; it must hold the very bytes that GET /backup sent, neither compressed nor converted as text")
	errCut     = errors.New("the file is cut short or damaged: it ends before its checksum")
	errDamaged = errors.New("the file is damaged")
)

type header struct {
	Revision int64     `json:"revision"`
	Taken    time.Time `json:"taken"`
	// Credentials is the result of seal.
	Credentials []byte `json:"credentials,omitempty"`
}

func write(to io.Writer, h header, entries iter.Seq2[embeddedetcd.Entry, error]) error {
	sum := sha256.New()
	w := bufio.NewWriterSize(io.MultiWriter(to, sum), 64<<10)
	// The writer keeps its first error, and returns it from every later call.
	frame := func(content []byte) error {
		_, _ = w.Write(binary.BigEndian.AppendUint32(nil, uint32(len(content))))
		_, err := w.Write(content)
		return err
	}
	content, err := json.Marshal(h)
	if err != nil {
		return err
	}
	_, _ = w.WriteString(magic + version + "\n")
	if err := frame(content); err != nil {
		return err
	}
	for entry, err := range entries {
		if err != nil {
			return err
		}
		content = binary.BigEndian.AppendUint64(content[:0], uint64(entry.Expires.Unix()))
		if content, err = (proto.MarshalOptions{}).MarshalAppend(content, entry.KeyValue); err != nil {
			return err
		}
		if err := frame(content); err != nil {
			return err
		}
	}
	_ = frame(nil)
	if err := w.Flush(); err != nil {
		return err
	}
	_, err = to.Write(sum.Sum(nil))
	return err
}

// reader passes over the file once, so that may be a pipe. Nothing it returns is sound until the entries end without an error.
type reader struct {
	header header
	file   *bufio.Reader
	sum    hash.Hash
}

func newReader(file io.Reader) (*reader, error) {
	r := &reader{file: bufio.NewReader(file), sum: sha256.New()}
	line, err := r.file.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	found, ours := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), magic)
	switch {
	case len(line) == 0:
		return nil, errEmpty
	case err != nil && strings.HasPrefix(magic+version, string(line)): //nolint:gocritic // the line is a part of the header
		return nil, errCut
	case err != nil || !ours || strings.Trim(found, "0123456789") != "":
		return nil, errForeign
	case found != version:
		return nil, fmt.Errorf("the file has format version %q, and this server reads version %s; restore it with the release that wrote it", found, version)
	}
	r.sum.Write(line)
	content, err := r.frame()
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(content, &r.header) != nil {
		return nil, fmt.Errorf("%w: its header cannot be read", errDamaged)
	}
	return r, nil
}

func (r *reader) entries(yield func(embeddedetcd.Entry, error) bool) {
	for {
		entry, err := r.next()
		if errors.Is(err, io.EOF) || !yield(entry, err) || err != nil {
			return
		}
	}
}

// next returns io.EOF at the end of a sound file.
func (r *reader) next() (embeddedetcd.Entry, error) {
	entry := embeddedetcd.Entry{KeyValue: &mvccpb.KeyValue{}}
	content, err := r.frame()
	switch {
	case err != nil:
		return entry, err
	case len(content) == 0:
		return entry, r.end()
	case len(content) < expirySize || proto.Unmarshal(content[expirySize:], entry.KeyValue) != nil:
		return entry, fmt.Errorf("%w: a key cannot be read", errDamaged)
	}
	entry.Expires = time.Unix(int64(binary.BigEndian.Uint64(content)), 0)
	return entry, nil
}

func (r *reader) end() error {
	want := r.sum.Sum(nil)
	got, err := r.read(len(want))
	if err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	if _, err := r.file.ReadByte(); err != nil {
		return err
	}
	return fmt.Errorf("%w: it goes on after its checksum, as when a second backup is appended", errDamaged)
}

func (r *reader) frame() ([]byte, error) {
	prefix, err := r.read(4)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(prefix)
	if length > maxFrame {
		return nil, fmt.Errorf("%w: a part of it claims to have %d bytes", errDamaged, length)
	}
	return r.read(int(length))
}

func (r *reader) read(length int) ([]byte, error) {
	content := make([]byte, length)
	_, err := io.ReadFull(r.file, content)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errCut
	}
	r.sum.Write(content)
	return content, err
}
