//! Mixes channels to mono. A miswired microphone inverts one channel, which would cancel the other in a plain mean.

/// A channel is inverted before mixing if its correlation with the first channel is below this.
const INVERSION_CORRELATION: f64 = -0.5;
/// The time constant of the statistics. It keeps the polarity from alternating between packets.
const DECAY_SECONDS: f64 = 0.5;

/// Mixes one stream, packet by packet.
#[derive(Default)]
pub struct Downmixer {
    channels: Vec<ChannelStatistics>,
}

#[derive(Clone, Default)]
struct ChannelStatistics {
    variance: f64,
    /// With the first channel.
    covariance: f64,
}

impl Downmixer {
    /// Appends the mono mix of the `interleaved` samples to `mono`.
    pub fn mix_into(&mut self, interleaved: &[i16], rate: u32, channel_count: usize, mono: &mut Vec<i16>) {
        if channel_count == 1 {
            return mono.extend_from_slice(interleaved);
        }
        self.update_statistics(interleaved, rate, channel_count);
        let get_polarity = |channel: &ChannelStatistics| {
            let threshold = INVERSION_CORRELATION * (channel.variance * self.channels[0].variance).sqrt();
            if channel.covariance < threshold { -1 } else { 1 }
        };
        let polarities: Vec<i64> = self.channels.iter().map(get_polarity).collect();
        mono.extend(interleaved.chunks_exact(channel_count).map(|frame| {
            let sum: i64 = frame.iter().zip(&polarities).map(|(&sample, polarity)| i64::from(sample) * polarity).sum();
            (sum / channel_count as i64) as i16
        }));
    }

    fn update_statistics(&mut self, interleaved: &[i16], rate: u32, channel_count: usize) {
        self.channels.resize(channel_count, ChannelStatistics::default());
        let frames = interleaved.chunks_exact(channel_count);
        let frame_count = frames.len().max(1) as f64;
        let decay = (-frame_count / f64::from(rate) / DECAY_SECONDS).exp();
        let first_sum: i64 = frames.clone().map(|frame| i64::from(frame[0])).sum();
        for (index, channel) in self.channels.iter_mut().enumerate() {
            let (mut sum, mut squares, mut products) = (0, 0, 0);
            for frame in frames.clone() {
                let sample = i64::from(frame[index]);
                sum += sample;
                squares += sample * sample;
                products += sample * i64::from(frame[0]);
            }
            let mean = sum as f64 / frame_count;
            channel.variance = channel.variance * decay + squares as f64 - mean * sum as f64;
            channel.covariance = channel.covariance * decay + products as f64 - mean * first_sum as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mix_stereo(get_frame: impl Fn(i16) -> [i16; 2]) -> Vec<i16> {
        let interleaved: Vec<_> = create_wave().flat_map(get_frame).collect();
        let (mut downmixer, mut mono) = (Downmixer::default(), Vec::new());
        interleaved.chunks(320).for_each(|packet| downmixer.mix_into(packet, 8000, 2, &mut mono));
        mono
    }

    fn create_wave() -> impl Iterator<Item = i16> {
        (0..1600).map(|index| index % 19 * 100 - 900)
    }

    #[test]
    fn an_inverted_channel_does_not_cancel_the_other() {
        assert!(mix_stereo(|sample| [sample, -sample]).into_iter().eq(create_wave()));
    }

    #[test]
    fn opposite_dc_offsets_are_not_an_inversion() {
        assert!(mix_stereo(|sample| [sample + 5000, sample - 5000]).into_iter().eq(create_wave()));
    }

    #[test]
    fn a_signal_in_one_channel_is_kept() {
        assert!(mix_stereo(|sample| [0, sample]).into_iter().eq(create_wave().map(|sample| sample / 2)));
    }
}
