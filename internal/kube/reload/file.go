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

// A File is the path of a Policy.
type File string

// pollInterval is also how long a file must stay as it is before it counts as written.
const pollInterval = 500 * time.Millisecond

func (f File) String() string { return string(f) }

// Object implements [Source].
func (File) Object() *v1.ObjectReference { return nil }

// Read implements [Source]. It stops where no encoding could still be within the limit.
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

// Watch implements [Source]. It reads the file by its path again and again, which sees
// through every way of replacing one, such as the swap of links in a mounted ConfigMap.
func (f File) Watch(ctx context.Context, changed func()) {
	if info, err := os.Stat(string(f)); err == nil && !info.Mode().IsRegular() {
		return // a pipe can be read only once
	}
	var last []byte
	for tick, told := time.Tick(pollInterval), false; ; {
		text, err := f.Read(ctx)
		if err != nil {
			text = []byte(err.Error())
		}
		if !bytes.Equal(text, last) {
			last, told = text, false
		} else if !told {
			told = true
			changed()
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
