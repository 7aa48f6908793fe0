package reload

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/policy"
)

// A File is a [Source] on disk, given by its path.
type File string

// pollInterval is also how long a file must stay unchanged before it is taken to be completely written.
const pollInterval = 500 * time.Millisecond

func (f File) String() string { return string(f) }

// Object implements [Source].
func (File) Object() *v1.ObjectReference { return nil }

// Read implements [Source]. It stops at four times the size limit, which leaves room for UTF-16.
func (f File) Read(context.Context) ([]byte, error) {
	file, err := os.Open(string(f))
	if err != nil {
		return nil, fmt.Errorf("cannot read the Policy: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 4*policy.MaxSize))
	if err != nil {
		return nil, fmt.Errorf("cannot read the Policy: %w", err)
	}
	return text, nil
}

// Watch implements [Source]. It polls the path, which works however the file is replaced,
// including by the kubelet's swap of symlinks in a mounted ConfigMap.
func (f File) Watch(ctx context.Context, changed func()) {
	info, err := os.Stat(string(f))
	if err == nil && !info.Mode().IsRegular() {
		return // a pipe can be read only once
	}
	var last []byte
	notified := false
	tick := time.Tick(pollInterval)
	for {
		text, err := f.Read(ctx)
		if err != nil {
			text = []byte(err.Error())
		}
		if !bytes.Equal(text, last) {
			last = text
			notified = false
		} else if !notified {
			notified = true
			changed()
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
